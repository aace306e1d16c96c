description: CODA-Prompt, ViT-B/16, CIFAR-100 in ten tasks
extends: parts/vit_cifar100
train: {optimizer: adamw, weight_decay: 0, lr: 0.001, batch_size: 128}
plugins:
  coda_prompt: {}
published: {average_incremental_accuracy: 87.71, source: "SSIAT's main table"}
