description: BiMeCo's Fig. 4f, the width of the replaced blocks
extends: bimeco_cifar100_s5
sweep:
  grid:
    plugins.bimeco.width: [0.25, 0.5, 1, 1.5, 2]
