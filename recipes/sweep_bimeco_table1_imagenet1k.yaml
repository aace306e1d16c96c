description: BiMeCo's Table 1 on ImageNet-1K
sweep:
  seeds: [0, 1, 2]
  variants:
    - name: LwF, S=100
      extends: lucir_imagenet1k_s100
      plugins: {lucir: null, lwf: {}}
      published: {average_incremental_accuracy: 41.42, source: "BiMeCo, Table 1"}
    - name: iCaRL, S=100
      extends: lucir_imagenet1k_s100
      plugins: {lucir: null, icarl: {}}
      published: {average_incremental_accuracy: 49.88, source: "BiMeCo, Table 1"}
    - name: DualNet, S=100
      extends: lucir_imagenet1k_s100
      plugins: {lucir: null, dualnet: {}}
      published: {average_incremental_accuracy: 55.80, source: "BiMeCo, Table 1"}
    - name: AANet, S=100
      extends: lucir_imagenet1k_s100
      plugins: {lucir.imprint: true, aanet: {}}
      published: {average_incremental_accuracy: 51.88, source: "BiMeCo, Table 1"}
    - name: Replay, S=100
      extends: lucir_imagenet1k_s100
      plugins: {lucir: null, replay: {}}
      published: {average_incremental_accuracy: 42.77, source: "BiMeCo, Table 1"}
    - name: Replay + BiMeCo, S=100
      extends: lucir_imagenet1k_s100
      plugins: {lucir: null, replay: {}, bimeco: {}}
      published: {average_incremental_accuracy: 43.86, source: "BiMeCo, Table 1"}
    - name: BiC, S=100
      extends: lucir_imagenet1k_s100
      plugins: {lucir: null, bic: {}}
      published: {average_incremental_accuracy: 52.46, source: "BiMeCo, Table 1"}
    - name: BiC + BiMeCo, S=100
      extends: lucir_imagenet1k_s100
      plugins: {lucir: null, bic: {}, bimeco: {}}
      published: {average_incremental_accuracy: 53.55, source: "BiMeCo, Table 1"}
    - {name: "LUCIR, S=100", extends: lucir_imagenet1k_s100}
    - {name: "LUCIR + BiMeCo, S=100", extends: bimeco_imagenet1k_s100}
    - name: CwD, S=100
      extends: lucir_imagenet1k_s100
      plugins: {cwd: {weight: 0.75}}
      published: {average_incremental_accuracy: 57.49, source: "BiMeCo, Table 1"}
    - name: CwD + BiMeCo, S=100
      extends: lucir_imagenet1k_s100
      plugins: {cwd: {weight: 0.75}, bimeco: {}}
      published: {average_incremental_accuracy: 58.30, source: "BiMeCo, Table 1"}
    - name: LwF, S=50
      extends: lucir_imagenet1k_s50
      plugins: {lucir: null, lwf: {}}
      published: {average_incremental_accuracy: 28.31, source: "BiMeCo, Table 1"}
    - name: iCaRL, S=50
      extends: lucir_imagenet1k_s50
      plugins: {lucir: null, icarl: {}}
      published: {average_incremental_accuracy: 42.52, source: "BiMeCo, Table 1"}
    - name: DualNet, S=50
      extends: lucir_imagenet1k_s50
      plugins: {lucir: null, dualnet: {}}
      published: {average_incremental_accuracy: 51.96, source: "BiMeCo, Table 1"}
    - name: AANet, S=50
      extends: lucir_imagenet1k_s50
      plugins: {lucir.imprint: true, aanet: {}}
      published: {average_incremental_accuracy: 47.91, source: "BiMeCo, Table 1"}
    - name: Replay, S=50
      extends: lucir_imagenet1k_s50
      plugins: {lucir: null, replay: {}}
      published: {average_incremental_accuracy: 39.93, source: "BiMeCo, Table 1"}
    - name: Replay + BiMeCo, S=50
      extends: lucir_imagenet1k_s50
      plugins: {lucir: null, replay: {}, bimeco: {}}
      published: {average_incremental_accuracy: 41.61, source: "BiMeCo, Table 1"}
    - name: BiC, S=50
      extends: lucir_imagenet1k_s50
      plugins: {lucir: null, bic: {}}
      published: {average_incremental_accuracy: 47.30, source: "BiMeCo, Table 1"}
    - name: BiC + BiMeCo, S=50
      extends: lucir_imagenet1k_s50
      plugins: {lucir: null, bic: {}, bimeco: {}}
      published: {average_incremental_accuracy: 49.41, source: "BiMeCo, Table 1"}
    - {name: "LUCIR, S=50", extends: lucir_imagenet1k_s50}
    - {name: "LUCIR + BiMeCo, S=50", extends: bimeco_imagenet1k_s50}
    - name: CwD, S=50
      extends: lucir_imagenet1k_s50
      plugins: {cwd: {weight: 0.75}}
      published: {average_incremental_accuracy: 53.51, source: "BiMeCo, Table 1"}
    - name: CwD + BiMeCo, S=50
      extends: lucir_imagenet1k_s50
      plugins: {cwd: {weight: 0.75}, bimeco: {}}
      published: {average_incremental_accuracy: 54.91, source: "BiMeCo, Table 1"}
