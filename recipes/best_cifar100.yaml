description: A wider fast trunk that also learns rotations, then frozen under a ridge head, CIFAR-100 B50-S10
extends: fast_cifar100
model: {backbone: fast_trunk_wide}
train:
  first_task: {epochs: 18}
plugins:
  stages: {rotated: 0.5}
