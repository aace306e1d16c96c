description: BiMeCo's Fig. 4b, the number of tasks
extends: parts/bimeco_hosts
sweep:
  grid:
    scenario.increment: [25, 10, 5, 2, 1]
