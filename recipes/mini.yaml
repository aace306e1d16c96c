description: LUCIR, ResNet-32, 20 CIFAR-100 classes in six tasks. The standard quick experiment.
extends: parts/cifar100
scenario: {classes: 20, first: 10, increment: 2}
model: {backbone: resnet32}
train: {epochs: 30}
plugins:
  lucir: {}
  herding: {}
