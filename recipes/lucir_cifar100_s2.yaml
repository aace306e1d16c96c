description: LUCIR, ResNet-18, CIFAR-100 B50-S2
extends: parts/cifar100
scenario: {increment: 2}
plugins:
  lucir: {imprint: false}
  herding: {}
published: {average_incremental_accuracy: 53.01, source: "BiMeCo, Table 1"}
