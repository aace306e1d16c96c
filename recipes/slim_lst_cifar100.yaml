description: LongShortTerm + MDA on a slim fast trunk with a short schedule, CIFAR-100 B50-S10
extends: slim_lucir_cifar100
plugins:
  lucir: null
  vitil: {distill: 1, classifier_lr: 1, finetune_epochs: 4}
  mda: {augmenters: [jitter, erase]}
  longshortterm:
    long: {mda.margin: 1.0, mda.mix: false}
    short: {mda.margin: 0.0, mda.mix: true}
