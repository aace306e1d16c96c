description: SLCA, ViT-B/16, CIFAR-100 in ten tasks
extends: parts/vit_cifar100
train: {batch_size: 64, schedule: step, milestones: [0.9]}
plugins:
  slca: {}
published: {average_incremental_accuracy: 94.29, source: "SSIAT's main table"}
