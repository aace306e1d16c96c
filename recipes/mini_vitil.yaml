description: ViTIL's losses and fine-tuning, on the mini protocol
extends: mini
plugins:
  lucir: null
  vitil: {distill: 1, classifier_lr: 1, finetune_lr: 0.1}
