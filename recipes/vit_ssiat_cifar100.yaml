description: SSIAT, ViT-B/16, CIFAR-100 in ten tasks
extends: parts/vit_cifar100
train: {epochs: 10, first_task: {epochs: 20}}
plugins:
  ssiat: {}
published: {average_incremental_accuracy: 94.35, source: "SSIAT's main table"}
