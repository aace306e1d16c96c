description: Five methods over three seeds, on the shipped sample. It takes minutes on a CPU.
extends: quickstart
plugins: {lucir: null, bimeco: null}
sweep:
  seeds: [0, 1, 2]
  variants:
    - {name: Replay, plugins.replay: {}}
    - {name: ER-ACE, plugins.er_ace: {}}
    - {name: iCaRL, plugins.icarl: {}}
    - {name: LUCIR, plugins.lucir: {}}
    - {name: LUCIR + BiMeCo, plugins: {lucir: {}, bimeco: {}}}
