description: BiMeCo's Fig. 4d, the number of exemplars
extends: parts/bimeco_hosts
sweep:
  grid:
    memory.per_class: [5, 10, 20, 30, 40]
