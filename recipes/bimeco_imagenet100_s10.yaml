description: LUCIR + BiMeCo, twin ResNet-18, ImageNet-100 B50-S10
extends: lucir_imagenet100_s10
plugins:
  bimeco: {}
published: {average_incremental_accuracy: 72.87, source: "BiMeCo, Table 1"}
