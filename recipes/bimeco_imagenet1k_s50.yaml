description: LUCIR + BiMeCo, twin ResNet-18, ImageNet-1K B100-S50
extends: lucir_imagenet1k_s50
plugins:
  bimeco: {}
published: {average_incremental_accuracy: 53.84, source: "BiMeCo, Table 1"}
