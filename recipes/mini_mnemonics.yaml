description: LUCIR + Mnemonics, on the mini protocol
extends: mini
plugins:
  mnemonics: {}
