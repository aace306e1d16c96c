description: LongShortTerm + MDA on the mini protocol, with a CNN
extends: mini
plugins:
  lucir: null
  vitil: {}
  mda: {}
  longshortterm:
    long: {mda.margin: 1.0, mda.mix: false}
    short: {mda.margin: 0.0, mda.mix: true}
