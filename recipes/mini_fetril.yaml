description: FeTrIL, on the mini protocol
extends: mini
memory: {per_class: 0}
plugins:
  lucir: null
  fetril: {}
