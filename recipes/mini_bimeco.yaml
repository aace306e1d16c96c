description: LUCIR + BiMeCo on the mini protocol
extends: mini
plugins:
  bimeco: {}
