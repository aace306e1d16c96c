description: FOSTER, on the mini protocol
extends: mini
plugins:
  lucir: null
  foster: {}
