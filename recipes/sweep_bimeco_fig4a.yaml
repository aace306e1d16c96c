description: BiMeCo's Fig. 4a, kinds of guidance
extends: bimeco_cifar100_s5
sweep:
  variants:
    - name: None
      plugins.bimeco: {consolidation: 0}
    - name: L2
      plugins.bimeco: {guidance: l2, consolidation: 0.01}
      published: {average_incremental_accuracy: 64.00, source: "BiMeCo, section 4.3"}
    - name: Importance
      plugins.bimeco: {guidance: importance, consolidation: 1}
      published: {average_incremental_accuracy: 65.51, source: "BiMeCo, section 4.3"}
    - name: Outputs
      plugins.bimeco: {guidance: outputs, consolidation: 1}
    - name: Maps
      plugins.bimeco: {}
