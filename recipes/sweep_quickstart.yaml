description: Replay, iCaRL and LUCIR over three seeds, on the shipped sample. A few minutes on two cores.
extends: quickstart
plugins: {lucir: null, bimeco: null}
sweep:
  seeds: [0, 1, 2]
  variants:
    - {name: Replay, plugins.replay: {}}
    - {name: iCaRL, plugins.icarl: {}}
    - {name: LUCIR, plugins.lucir: {}}
