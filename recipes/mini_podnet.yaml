description: PODNet, on the mini protocol
extends: mini
plugins:
  lucir: null
  podnet: {}
