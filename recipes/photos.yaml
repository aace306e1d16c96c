description: What `clt learn` starts with. A frozen pretrained ViT-small under a closed-form head.
model: {backbone: vit_small_patch16_224.augreg_in21k, pretrained: true}
memory: {per_class: 0}
plugins:
  patch_mean: {}
  ranpac: {features: 0, ridge: 0.1, rare_boost: 1}  # random features did not help this backbone
