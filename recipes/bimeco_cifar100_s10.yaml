description: LUCIR + BiMeCo, twin ResNet-18, CIFAR-100 B50-S10
extends: lucir_cifar100_s10
plugins:
  bimeco: {}
published: {average_incremental_accuracy: 69.87, source: "BiMeCo, Table 1"}
