description: BiMeCo's Fig. 4c, ways to choose exemplars
extends: parts/bimeco_hosts
plugins.herding: null
sweep:
  grid:
    plugins: [{herding: {}}, {random: {}}, {entropy: {}}, {distance: {}}]
