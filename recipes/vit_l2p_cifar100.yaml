description: L2P, ViT-B/16, CIFAR-100 in ten tasks
extends: parts/vit_cifar100
train: {optimizer: adamw, weight_decay: 0, lr: 0.001875, batch_size: 16, epochs: 5, schedule: step, milestones: []}
plugins:
  l2p: {}
published: {average_incremental_accuracy: 88.26, source: "SSIAT's main table"}
