description: LUCIR + BiMeCo, twin ResNet-18, ImageNet-1K B100-S100
extends: lucir_imagenet1k_s100
plugins:
  bimeco: {}
published: {average_incremental_accuracy: 57.36, source: "BiMeCo, Table 1"}
