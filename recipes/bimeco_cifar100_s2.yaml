description: LUCIR + BiMeCo, twin ResNet-18, CIFAR-100 B50-S2
extends: lucir_cifar100_s2
plugins:
  bimeco: {}
published: {average_incremental_accuracy: 64.16, source: "BiMeCo, Table 1"}
