description: Replay, on the mini protocol
extends: mini
plugins:
  lucir: null
  replay: {}
