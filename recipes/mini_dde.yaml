description: LUCIR + DDE, on the mini protocol
extends: mini
plugins:
  dde: {}
