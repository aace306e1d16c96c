description: DualNet, on the mini protocol
extends: mini
plugins:
  lucir: null
  dualnet: {}
