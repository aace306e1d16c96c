description: LUCIR + TPCIL, on the mini protocol
extends: mini
plugins:
  tpcil: {}
