description: BiC, on the mini protocol
extends: mini
plugins:
  lucir: null
  bic: {}
