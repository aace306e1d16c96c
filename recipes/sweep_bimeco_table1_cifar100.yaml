description: BiMeCo's Table 1 on CIFAR-100
sweep:
  seeds: [0, 1, 2]
  variants:
    - name: LwF, S=10
      extends: lucir_cifar100_s10
      plugins: {lucir: null, lwf: {}}
      published: {average_incremental_accuracy: 54.01, source: "BiMeCo, Table 1"}
    - name: iCaRL, S=10
      extends: lucir_cifar100_s10
      plugins: {lucir: null, icarl: {}}
      published: {average_incremental_accuracy: 67.16, source: "BiMeCo, Table 1"}
    - name: DualNet, S=10
      extends: lucir_cifar100_s10
      plugins: {lucir: null, dualnet: {}}
      published: {average_incremental_accuracy: 68.01, source: "BiMeCo, Table 1"}
    - name: AANet, S=10
      extends: lucir_cifar100_s10
      plugins: {lucir.imprint: true, aanet: {}}
      published: {average_incremental_accuracy: 68.85, source: "BiMeCo, Table 1"}
    - name: Replay, S=10
      extends: lucir_cifar100_s10
      plugins: {lucir: null, replay: {}}
      published: {average_incremental_accuracy: 50.07, source: "BiMeCo, Table 1"}
    - name: Replay + BiMeCo, S=10
      extends: lucir_cifar100_s10
      plugins: {lucir: null, replay: {}, bimeco: {}}
      published: {average_incremental_accuracy: 51.36, source: "BiMeCo, Table 1"}
    - name: BiC, S=10
      extends: lucir_cifar100_s10
      plugins: {lucir: null, bic: {}}
      published: {average_incremental_accuracy: 63.11, source: "BiMeCo, Table 1"}
    - name: BiC + BiMeCo, S=10
      extends: lucir_cifar100_s10
      plugins: {lucir: null, bic: {}, bimeco: {}}
      published: {average_incremental_accuracy: 64.17, source: "BiMeCo, Table 1"}
    - {name: "LUCIR, S=10", extends: lucir_cifar100_s10}
    - {name: "LUCIR + BiMeCo, S=10", extends: bimeco_cifar100_s10}
    - name: CwD, S=10
      extends: lucir_cifar100_s10
      plugins: {cwd: {}}
      published: {average_incremental_accuracy: 67.29, source: "BiMeCo, Table 1"}
    - name: CwD + BiMeCo, S=10
      extends: lucir_cifar100_s10
      plugins: {cwd: {}, bimeco: {}}
      published: {average_incremental_accuracy: 69.23, source: "BiMeCo, Table 1"}
    - name: LwF, S=5
      extends: lucir_cifar100_s5
      plugins: {lucir: null, lwf: {}}
      published: {average_incremental_accuracy: 48.40, source: "BiMeCo, Table 1"}
    - name: iCaRL, S=5
      extends: lucir_cifar100_s5
      plugins: {lucir: null, icarl: {}}
      published: {average_incremental_accuracy: 60.54, source: "BiMeCo, Table 1"}
    - name: DualNet, S=5
      extends: lucir_cifar100_s5
      plugins: {lucir: null, dualnet: {}}
      published: {average_incremental_accuracy: 63.42, source: "BiMeCo, Table 1"}
    - name: AANet, S=5
      extends: lucir_cifar100_s5
      plugins: {lucir.imprint: true, aanet: {}}
      published: {average_incremental_accuracy: 65.68, source: "BiMeCo, Table 1"}
    - name: Replay, S=5
      extends: lucir_cifar100_s5
      plugins: {lucir: null, replay: {}}
      published: {average_incremental_accuracy: 46.80, source: "BiMeCo, Table 1"}
    - name: Replay + BiMeCo, S=5
      extends: lucir_cifar100_s5
      plugins: {lucir: null, replay: {}, bimeco: {}}
      published: {average_incremental_accuracy: 48.25, source: "BiMeCo, Table 1"}
    - name: BiC, S=5
      extends: lucir_cifar100_s5
      plugins: {lucir: null, bic: {}}
      published: {average_incremental_accuracy: 56.27, source: "BiMeCo, Table 1"}
    - name: BiC + BiMeCo, S=5
      extends: lucir_cifar100_s5
      plugins: {lucir: null, bic: {}, bimeco: {}}
      published: {average_incremental_accuracy: 58.64, source: "BiMeCo, Table 1"}
    - {name: "LUCIR, S=5", extends: lucir_cifar100_s5}
    - {name: "LUCIR + BiMeCo, S=5", extends: bimeco_cifar100_s5}
    - name: CwD, S=5
      extends: lucir_cifar100_s5
      plugins: {cwd: {}}
      published: {average_incremental_accuracy: 62.99, source: "BiMeCo, Table 1"}
    - name: CwD + BiMeCo, S=5
      extends: lucir_cifar100_s5
      plugins: {cwd: {}, bimeco: {}}
      published: {average_incremental_accuracy: 65.78, source: "BiMeCo, Table 1"}
    - name: LwF, S=2
      extends: lucir_cifar100_s2
      plugins: {lucir: null, lwf: {}}
      published: {average_incremental_accuracy: 45.49, source: "BiMeCo, Table 1"}
    - name: iCaRL, S=2
      extends: lucir_cifar100_s2
      plugins: {lucir: null, icarl: {}}
      published: {average_incremental_accuracy: 54.50, source: "BiMeCo, Table 1"}
    - name: DualNet, S=2
      extends: lucir_cifar100_s2
      plugins: {lucir: null, dualnet: {}}
      published: {average_incremental_accuracy: 63.22, source: "BiMeCo, Table 1"}
    - name: AANet, S=2
      extends: lucir_cifar100_s2
      plugins: {lucir.imprint: true, aanet: {}}
      published: {average_incremental_accuracy: 63.56, source: "BiMeCo, Table 1"}
    - name: Replay, S=2
      extends: lucir_cifar100_s2
      plugins: {lucir: null, replay: {}}
      published: {average_incremental_accuracy: 44.79, source: "BiMeCo, Table 1"}
    - name: Replay + BiMeCo, S=2
      extends: lucir_cifar100_s2
      plugins: {lucir: null, replay: {}, bimeco: {}}
      published: {average_incremental_accuracy: 46.99, source: "BiMeCo, Table 1"}
    - name: BiC, S=2
      extends: lucir_cifar100_s2
      plugins: {lucir: null, bic: {}}
      published: {average_incremental_accuracy: 48.83, source: "BiMeCo, Table 1"}
    - name: BiC + BiMeCo, S=2
      extends: lucir_cifar100_s2
      plugins: {lucir: null, bic: {}, bimeco: {}}
      published: {average_incremental_accuracy: 52.66, source: "BiMeCo, Table 1"}
    - {name: "LUCIR, S=2", extends: lucir_cifar100_s2}
    - {name: "LUCIR + BiMeCo, S=2", extends: bimeco_cifar100_s2}
    - name: CwD, S=2
      extends: lucir_cifar100_s2
      plugins: {cwd: {}}
      published: {average_incremental_accuracy: 56.84, source: "BiMeCo, Table 1"}
    - name: CwD + BiMeCo, S=2
      extends: lucir_cifar100_s2
      plugins: {cwd: {}, bimeco: {}}
      published: {average_incremental_accuracy: 62.73, source: "BiMeCo, Table 1"}
