description: Both papers' gains on all of CIFAR-100, with a slim fast trunk and a short schedule
extends: slim_lucir_cifar100
sweep:
  variants:
    - {name: LUCIR}
    - {name: LUCIR + BiMeCo, plugins: {bimeco: {}}}
    - {name: LUCIR + one memory, plugins: {bimeco: {memories: long}}}
    - {name: "LUCIR, S=2", scenario.increment: 2}
    - {name: "LUCIR + BiMeCo, S=2", scenario.increment: 2, plugins: {bimeco: {}}}
    - {name: "LUCIR + one memory, S=2", scenario.increment: 2, plugins: {bimeco: {memories: long}}}
    - {name: Replay, plugins: {lucir: null, replay: {}}}
    - {name: Replay + BiMeCo, plugins: {lucir: null, replay: {}, bimeco: {}}}
    - {name: Replay + one memory, plugins: {lucir: null, replay: {}, bimeco: {memories: long}}}
    - {name: BiC, plugins: {lucir: null, bic: &bic {classification: 1, shift_decay: 0}}}
    - {name: BiC + BiMeCo, plugins: {lucir: null, bic: *bic, bimeco: {}}}
    - {name: CwD, plugins: {cwd: &cwd {weight: 0.05}}}
    - {name: CwD + BiMeCo, plugins: {cwd: *cwd, bimeco: {}}}
    - {name: Margin 0.2, extends: slim_lst_cifar100, plugins: {longshortterm: null}}
    - {name: LongShortTerm, extends: slim_lst_cifar100}
