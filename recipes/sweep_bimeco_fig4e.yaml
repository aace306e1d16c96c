description: BiMeCo's Fig. 4e, the first task's classes
extends: parts/bimeco_hosts
sweep:
  grid:
    scenario.first: [10, 20, 30, 40, 50]
