description: LUCIR + AANet, on the mini protocol
extends: mini
plugins:
  aanet: {}
