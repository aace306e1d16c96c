description: DER++, on the mini protocol
extends: mini
plugins:
  lucir: null
  derpp: {}
