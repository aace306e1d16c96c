description: iCaRL, on the mini protocol
extends: mini
plugins:
  lucir: null
  icarl: {}
