description: LUCIR, ResNet-18, CIFAR-100 B50-S5
extends: parts/cifar100
scenario: {increment: 5}
plugins:
  lucir: {imprint: false}
  herding: {}
published: {average_incremental_accuracy: 60.84, source: "BiMeCo, Table 1"}
