description: EWC with exemplars, on the mini protocol
extends: mini
plugins:
  lucir: null
  ewc: {}
