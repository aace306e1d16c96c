description: LUCIR, ResNet-18, ImageNet-100 B50-S5
extends: parts/resnet_imagenet100
scenario: {increment: 5}
plugins:
  lucir: {imprint: false, distill: 10}
  herding: {}
published: {average_incremental_accuracy: 67.85, source: "BiMeCo, Table 1"}
