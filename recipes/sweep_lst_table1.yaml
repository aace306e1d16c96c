description: LongShortTerm's own row of its Table 1
sweep:
  variants:
    - {extends: lst_vit_imagenet100}
    - {extends: lst_vit_imagenet100_b50_c5}
    - {extends: lst_vit_imagenet100_b10_c10}
    - {extends: lst_vit_imagenet1k_b500_c100}
    - {extends: lst_vit_imagenet1k}
    - {extends: lst_vit_imagenet1k_b100_c100}
