description: Fine-tuning, the lower bound, on the mini protocol
extends: mini
plugins:
  lucir: null
  finetune: {}
