description: DER, the expanding network, on the mini protocol
extends: mini
plugins:
  lucir: null
  der: {}
