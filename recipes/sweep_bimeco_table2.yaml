description: BiMeCo's Table 2, momentum with one or both memories trained
extends: bimeco_cifar100_s5
sweep:
  variants:
    - name: One memory trained, m=0
      plugins.bimeco: {momentum: 0, long_data: none, predict: short}
      published: {average_incremental_accuracy: 61.41, source: "BiMeCo, Table 2a"}
    - name: One memory trained, m=0.01
      plugins.bimeco: {momentum: 0.01, long_data: none, predict: short}
      published: {average_incremental_accuracy: 63.10, source: "BiMeCo, Table 2a"}
    - name: One memory trained, m=0.1
      plugins.bimeco: {momentum: 0.1, long_data: none, predict: short}
      published: {average_incremental_accuracy: 63.42, source: "BiMeCo, Table 2a"}
    - name: One memory trained, m=0.2
      plugins.bimeco: {momentum: 0.2, long_data: none, predict: short}
      published: {average_incremental_accuracy: 63.62, source: "BiMeCo, Table 2a"}
    - name: One memory trained, m=0.3
      plugins.bimeco: {momentum: 0.3, long_data: none, predict: short}
      published: {average_incremental_accuracy: 63.47, source: "BiMeCo, Table 2a"}
    - name: One memory trained, m=0.4
      plugins.bimeco: {momentum: 0.4, long_data: none, predict: short}
      published: {average_incremental_accuracy: 63.58, source: "BiMeCo, Table 2a"}
    - name: One memory trained, m=0.5
      plugins.bimeco: {momentum: 0.5, long_data: none, predict: short}
      published: {average_incremental_accuracy: 63.75, source: "BiMeCo, Table 2a"}
    - name: One memory trained, m=0.6
      plugins.bimeco: {momentum: 0.6, long_data: none, predict: short}
      published: {average_incremental_accuracy: 62.53, source: "BiMeCo, Table 2a"}
    - name: One memory trained, m=0.7
      plugins.bimeco: {momentum: 0.7, long_data: none, predict: short}
      published: {average_incremental_accuracy: 61.38, source: "BiMeCo, Table 2a"}
    - name: One memory trained, m=0.8
      plugins.bimeco: {momentum: 0.8, long_data: none, predict: short}
      published: {average_incremental_accuracy: 60.72, source: "BiMeCo, Table 2a"}
    - name: One memory trained, m=0.9
      plugins.bimeco: {momentum: 0.9, long_data: none, predict: short}
      published: {average_incremental_accuracy: 58.65, source: "BiMeCo, Table 2a"}
    - name: One memory trained, m=1.0
      plugins.bimeco: {momentum: 1.0, long_data: none, predict: short}
    - name: Both trained, m=0
      plugins.bimeco: {momentum: 0}
      published: {average_incremental_accuracy: 66.25, source: "BiMeCo, Table 2b"}
    - name: Both trained, m=0.01
      plugins.bimeco: {momentum: 0.01}
      published: {average_incremental_accuracy: 66.29, source: "BiMeCo, Table 2b"}
    - name: Both trained, m=0.1
      plugins.bimeco: {momentum: 0.1}
      published: {average_incremental_accuracy: 66.82, source: "BiMeCo, Table 2b"}
    - name: Both trained, m=0.2
      plugins.bimeco: {momentum: 0.2}
      published: {average_incremental_accuracy: 66.61, source: "BiMeCo, Table 2b"}
    - name: Both trained, m=0.3
      plugins.bimeco: {momentum: 0.3}
      published: {average_incremental_accuracy: 66.38, source: "BiMeCo, Table 2b"}
    - name: Both trained, m=0.4
      plugins.bimeco: {momentum: 0.4}
      published: {average_incremental_accuracy: 66.25, source: "BiMeCo, Table 2b"}
    - name: Both trained, m=0.5
      plugins.bimeco: {momentum: 0.5}
      published: {average_incremental_accuracy: 66.15, source: "BiMeCo, Table 2b"}
    - name: Both trained, m=0.6
      plugins.bimeco: {momentum: 0.6}
      published: {average_incremental_accuracy: 66.06, source: "BiMeCo, Table 2b"}
    - name: Both trained, m=0.7
      plugins.bimeco: {momentum: 0.7}
      published: {average_incremental_accuracy: 65.86, source: "BiMeCo, Table 2b"}
    - name: Both trained, m=0.8
      plugins.bimeco: {momentum: 0.8}
      published: {average_incremental_accuracy: 65.75, source: "BiMeCo, Table 2b"}
    - name: Both trained, m=0.9
      plugins.bimeco: {momentum: 0.9}
      published: {average_incremental_accuracy: 65.67, source: "BiMeCo, Table 2b"}
    - name: Both trained, m=1.0
      plugins.bimeco: {momentum: 1.0}
      published: {average_incremental_accuracy: 65.44, source: "BiMeCo, Table 2b"}
