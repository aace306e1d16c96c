description: APER with adapters, ViT-B/16, CIFAR-100 in ten tasks
extends: parts/vit_cifar100
plugins:
  adapter: {join_frozen: true}
  simplecil: {}
published: {average_incremental_accuracy: 91.21, source: "SSIAT's main table"}
