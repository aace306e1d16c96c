description: LUCIR, ResNet-18, ImageNet-1K B100-S50
extends: parts/resnet_imagenet1k
scenario: {increment: 50}
plugins:
  lucir: {imprint: false, distill: 10}
  herding: {}
published: {average_incremental_accuracy: 52.55, source: "BiMeCo, Table 1"}
