description: DualPrompt, ViT-B/16, CIFAR-100 in ten tasks
extends: parts/vit_cifar100
train: {optimizer: adamw, weight_decay: 0, lr: 0.001, batch_size: 24, epochs: 5, schedule: step, milestones: []}
plugins:
  dualprompt: {}
published: {average_incremental_accuracy: 91.13, source: "SSIAT's main table"}
