description: LUCIR, ResNet-18, CIFAR-100 B50-S10
extends: parts/cifar100
scenario: {increment: 10}
plugins:
  lucir: {imprint: false}
  herding: {}
published: {average_incremental_accuracy: 66.31, source: "BiMeCo, Table 1"}
