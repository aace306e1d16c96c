description: DER with mixing and balanced fine-tuning, CIFAR-100 B50-S10
extends: parts/cifar100
model: {backbone: resnet26_wide}  # six of them are smaller than one ResNet-18
plugins:
  herding: {}
  der: {}
  mixing: {first_task: false}
  balanced_finetune: {}
