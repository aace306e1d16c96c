description: The methods of der_cifar100, on the mini protocol
extends: mini_der
plugins:
  mixing: {first_task: false}
  balanced_finetune: {}
