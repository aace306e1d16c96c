description: LUCIR, ResNet-18, ImageNet-100 B50-S2
extends: parts/resnet_imagenet100
scenario: {increment: 2}
plugins:
  lucir: {imprint: false, distill: 10}
  herding: {}
published: {average_incremental_accuracy: 63.01, source: "BiMeCo, Table 1"}
