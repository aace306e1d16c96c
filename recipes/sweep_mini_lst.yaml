description: LongShortTerm against one branch with full, no and margin-0.2 memory augmentation
extends: mini_lst
sweep:
  variants:
    - {name: Full augmentation, plugins: {longshortterm: null, mda: {margin: -1}}}
    - {name: Margin 0.2, plugins: {longshortterm: null, mda: {margin: 0.2}}}
    - {name: LongShortTerm}  # its long branch is the single branch with no augmentation
