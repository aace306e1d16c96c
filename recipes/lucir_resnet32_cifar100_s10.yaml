description: LUCIR as in its own paper, ResNet-32, CIFAR-100 B50-S10
extends: parts/cifar100
model: {backbone: resnet32}
plugins:
  lucir: {imprint: true}
  herding: {}
published: {average_incremental_accuracy: 63.42, source: "Hou et al., 2019"}
