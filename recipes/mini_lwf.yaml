description: LwF with exemplars, on the mini protocol
extends: mini
plugins:
  lucir: null
  lwf: {}
