# The ImageNet schedule of LUCIR and CwD.
extends: imagenet
scenario: {order: 1993, first: 100}
model: {backbone: resnet18}
train: {epochs: 90, batch_size: 128, lr: 0.1, momentum: 0.9, weight_decay: 1e-4, milestones: [0.3333, 0.6667]}
