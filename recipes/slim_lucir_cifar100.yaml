description: LUCIR on a slim fast trunk with a short schedule, CIFAR-100 B50-S10
extends: fast_cifar100
model: {backbone: fast_trunk_slim}
train:
  epochs: 4
  batch_size: 125
  lr: 0.003
  first_task: {epochs: 12, batch_size: 500, lr: 0.02}
memory: {per_class: 20}
plugins:
  stages: null
  ranpac: null
  lucir: {}
  herding: {}
