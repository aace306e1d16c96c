description: BiMeCo's Table 4, with each component on and off
extends: bimeco_cifar100_s5
sweep:
  variants:
    - name: A
      plugins.bimeco: {consolidation: 0, momentum: 0}
      published: {average_incremental_accuracy: 60.69, source: "BiMeCo, Table 4"}
    - name: B
      plugins.bimeco: {pooling: false, stop_gradient: false, momentum: 0}
      published: {average_incremental_accuracy: 64.53, source: "BiMeCo, Table 4"}
    - name: C
      plugins.bimeco: {stop_gradient: false, momentum: 0}
      published: {average_incremental_accuracy: 65.09, source: "BiMeCo, Table 4"}
    - name: D
      plugins.bimeco: {momentum: 0}
      published: {average_incremental_accuracy: 66.25, source: "BiMeCo, Table 4"}
    - name: E
      plugins.bimeco: {consolidation: 0}
      published: {average_incremental_accuracy: 61.74, source: "BiMeCo, Table 4"}
    - name: F
      plugins.bimeco: {pooling: false, stop_gradient: false}
      published: {average_incremental_accuracy: 65.75, source: "BiMeCo, Table 4"}
    - name: G
      plugins.bimeco: {stop_gradient: false}
      published: {average_incremental_accuracy: 66.07, source: "BiMeCo, Table 4"}
    - name: H
      plugins.bimeco: {}
      published: {average_incremental_accuracy: 66.82, source: "BiMeCo, Table 4"}
