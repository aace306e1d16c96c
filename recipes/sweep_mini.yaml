description: Every method on the mini protocol
sweep:
  variants:
    - {name: lucir, extends: mini}
    - {name: finetune, extends: mini_finetune}
    - {name: joint, extends: mini_joint}
    - {name: replay, extends: mini_replay}
    - {name: lwf, extends: mini_lwf}
    - {name: icarl, extends: mini_icarl}
    - {name: bic, extends: mini_bic}
    - {name: wa, extends: mini_wa}
    - {name: podnet, extends: mini_podnet}
    - {name: dualnet, extends: mini_dualnet}
    - {name: der, extends: mini_der}
    - {name: ewc, extends: mini_ewc}
    - {name: derpp, extends: mini_derpp}
    - {name: vitil, extends: mini_vitil}
    - {name: cwd, extends: mini_cwd}
    - {name: aanet, extends: mini_aanet}
    - {name: mnemonics, extends: mini_mnemonics}
    - {name: tpcil, extends: mini_tpcil}
    - {name: dde, extends: mini_dde}
    - {name: bimeco, extends: mini_bimeco}
    - {name: lst, extends: mini_lst}
    - {name: best, extends: mini_best}
    - {name: memo, extends: mini_memo}
    - {name: foster, extends: mini_foster}
    - {name: fecam, extends: mini_fecam}
    - {name: fetril, extends: mini_fetril}
