# CIFAR-100 from 50 base classes, with the schedule of LUCIR and CwD.
data: {root: data/cifar100, download: cifar100, image_size: 32}
scenario: {order: 1993, first: 50, increment: 10}
model: {backbone: resnet18_cifar}
train: {epochs: 160, batch_size: 128, lr: 0.1, momentum: 0.9, weight_decay: 5e-4, milestones: [0.5, 0.75]}
memory: {per_class: 20}
