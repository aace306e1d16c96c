description: EASE, ViT-B/16, CIFAR-100 in ten tasks
extends: parts/vit_cifar100
train: {lr: 0.025}
plugins:
  ease: {}
