description: BiMeCo's Table 3, each memory by itself
sweep:
  variants:
    - {name: "LUCIR, S=10", extends: lucir_cifar100_s10}
    - name: Twin without consolidation, S=10
      extends: bimeco_cifar100_s10
      plugins.bimeco: {long_data: all, short_weight: 1, consolidation: 0, momentum: 1, predict: both}
      published: {average_incremental_accuracy: 66.00, source: "BiMeCo, Table 3"}
    - name: Short only, S=10
      extends: bimeco_cifar100_s10
      plugins.bimeco: {memories: short}
      published: {average_incremental_accuracy: 65.76, source: "BiMeCo, Table 3"}
    - name: Long only, S=10
      extends: bimeco_cifar100_s10
      plugins.bimeco: {memories: long}
      published: {average_incremental_accuracy: 64.66, source: "BiMeCo, Table 3"}
    - name: Long on old images only, S=10
      extends: bimeco_cifar100_s10
      plugins.bimeco: {long_data: old}
      published: {average_incremental_accuracy: 68.74, source: "BiMeCo, Table 3"}
    - {name: "BiMeCo, S=10", extends: bimeco_cifar100_s10}
    - {name: "LUCIR, S=5", extends: lucir_cifar100_s5}
    - name: Twin without consolidation, S=5
      extends: bimeco_cifar100_s5
      plugins.bimeco: {long_data: all, short_weight: 1, consolidation: 0, momentum: 1, predict: both}
      published: {average_incremental_accuracy: 60.40, source: "BiMeCo, Table 3"}
    - name: Short only, S=5
      extends: bimeco_cifar100_s5
      plugins.bimeco: {memories: short}
      published: {average_incremental_accuracy: 60.21, source: "BiMeCo, Table 3"}
    - name: Long only, S=5
      extends: bimeco_cifar100_s5
      plugins.bimeco: {memories: long}
      published: {average_incremental_accuracy: 56.69, source: "BiMeCo, Table 3"}
    - name: Long on old images only, S=5
      extends: bimeco_cifar100_s5
      plugins.bimeco: {long_data: old}
      published: {average_incremental_accuracy: 65.62, source: "BiMeCo, Table 3"}
    - {name: "BiMeCo, S=5", extends: bimeco_cifar100_s5}
    - {name: "LUCIR, S=2", extends: lucir_cifar100_s2}
    - name: Twin without consolidation, S=2
      extends: bimeco_cifar100_s2
      plugins.bimeco: {long_data: all, short_weight: 1, consolidation: 0, momentum: 1, predict: both}
      published: {average_incremental_accuracy: 52.07, source: "BiMeCo, Table 3"}
    - name: Short only, S=2
      extends: bimeco_cifar100_s2
      plugins.bimeco: {memories: short}
      published: {average_incremental_accuracy: 51.65, source: "BiMeCo, Table 3"}
    - name: Long only, S=2
      extends: bimeco_cifar100_s2
      plugins.bimeco: {memories: long}
      published: {average_incremental_accuracy: 45.58, source: "BiMeCo, Table 3"}
    - name: Long on old images only, S=2
      extends: bimeco_cifar100_s2
      plugins.bimeco: {long_data: old}
      published: {average_incremental_accuracy: 62.90, source: "BiMeCo, Table 3"}
    - {name: "BiMeCo, S=2", extends: bimeco_cifar100_s2}
