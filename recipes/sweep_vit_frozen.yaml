description: SimpleCIL and frozen RanPAC, ViT-B/16, CIFAR-100 in twenty tasks
extends: parts/vit_cifar100
scenario: {increment: 5}
sweep:
  variants:
    - {name: SimpleCIL, plugins.simplecil: {}}
    - {name: RanPAC, plugins.ranpac: {features: 10000}}
