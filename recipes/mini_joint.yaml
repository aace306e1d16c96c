description: Joint training, the upper bound, on the mini protocol
extends: mini
plugins:
  lucir: null
  joint: {}
