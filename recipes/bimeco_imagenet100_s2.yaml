description: LUCIR + BiMeCo, twin ResNet-18, ImageNet-100 B50-S2
extends: lucir_imagenet100_s2
plugins:
  bimeco: {}
published: {average_incremental_accuracy: 67.85, source: "BiMeCo, Table 1"}
