description: LUCIR + BiMeCo, twin ResNet-18, ImageNet-100 B50-S5
extends: lucir_imagenet100_s5
plugins:
  bimeco: {}
published: {average_incremental_accuracy: 69.91, source: "BiMeCo, Table 1"}
