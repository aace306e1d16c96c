description: LUCIR + BiMeCo, twin ResNet-18, CIFAR-100 B50-S5
extends: lucir_cifar100_s5
plugins:
  bimeco: {}
published: {average_incremental_accuracy: 66.82, source: "BiMeCo, Table 1"}
