description: FeCAM, ViT-B/16, CIFAR-100 in ten tasks
extends: parts/vit_cifar100
plugins:
  fecam: {off_diagonal: 0}
