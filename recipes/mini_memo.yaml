description: MEMO, on the mini protocol
extends: mini
plugins:
  lucir: null
  memo: {}
