description: LongShortTerm's Table 2, margins for one branch and for the short one
extends: lst_vit_imagenet100
# The published figures are the means of the table's accuracies by task.
sweep:
  variants:
    - name: Long, full augmentation
      plugins: {longshortterm: null, mda: {margin: -1, mix: true}}
      published: {average_incremental_accuracy: 79.67, source: "LongShortTerm, Table 2"}
    - name: Long, m=0
      plugins: {longshortterm: null, mda: {margin: 0, mix: true}}
      published: {average_incremental_accuracy: 80.23, source: "LongShortTerm, Table 2"}
    - name: Long, m=0.2
      plugins: {longshortterm: null, mda: {margin: 0.2, mix: true}}
      published: {average_incremental_accuracy: 80.28, source: "LongShortTerm, Table 2"}
    - name: Long, m=1
      plugins: {longshortterm: null, mda: {margin: 1, mix: true}}
      published: {average_incremental_accuracy: 80.18, source: "LongShortTerm, Table 2"}
    - name: Long, no augmentation
      plugins: {longshortterm: null, mda: {margin: 1, mix: false}}
      published: {average_incremental_accuracy: 79.85, source: "LongShortTerm, Table 2"}
    - name: Short, m=1
      plugins.longshortterm.short.mda.margin: 1
      published: {average_incremental_accuracy: 80.7, source: "LongShortTerm, Table 2"}
    - name: Short, m=0.2
      plugins.longshortterm.short.mda.margin: 0.2
      published: {average_incremental_accuracy: 80.72, source: "LongShortTerm, Table 2"}
    - name: Short, m=0
      plugins.longshortterm.short.mda.margin: 0
      published: {average_incremental_accuracy: 80.82, source: "LongShortTerm, Table 2"}
    - name: Short, full augmentation
      plugins.longshortterm.short.mda.margin: -1
      published: {average_incremental_accuracy: 80.78, source: "LongShortTerm, Table 2"}
