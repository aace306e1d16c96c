description: LUCIR, ResNet-18, ImageNet-100 B50-S10
extends: parts/resnet_imagenet100
scenario: {increment: 10}
plugins:
  lucir: {imprint: false, distill: 10}
  herding: {}
published: {average_incremental_accuracy: 70.86, source: "BiMeCo, Table 1"}
