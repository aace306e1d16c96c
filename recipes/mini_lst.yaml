description: LongShortTerm + MDA on the mini protocol, with a CNN
extends: mini
plugins:
  lucir: null
  # Gentler than the defaults, which suit a ViT under AdamW for hundreds of epochs. Chosen on validation data.
  vitil: {distill: 1, classifier_lr: 1, finetune_lr: 0.1}
  mda: {augmenters: [jitter, erase]}
  longshortterm:
    long: {mda.margin: 1.0, mda.mix: false}
    short: {mda.margin: 0.0, mda.mix: true}
