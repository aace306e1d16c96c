description: LUCIR, ResNet-18, ImageNet-1K B100-S100
extends: parts/resnet_imagenet1k
scenario: {increment: 100}
plugins:
  lucir: {imprint: false, distill: 10}
  herding: {}
published: {average_incremental_accuracy: 56.47, source: "BiMeCo, Table 1"}
