# The four methods that the panels of BiMeCo's Fig. 4 compare.
extends: lucir_cifar100_s5
sweep:
  variants:
    - {name: LUCIR}
    - {name: LUCIR + BiMeCo, plugins.bimeco: {}}
    - {name: CwD, plugins.cwd: {}}
    - {name: CwD + BiMeCo, plugins: {cwd: {}, bimeco: {}}}
