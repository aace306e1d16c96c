description: PACS as four domains, RanPAC on a frozen ViT-small
extends: parts/pacs
model: {backbone: vit_small_patch16_224.augreg_in21k, pretrained: true}
memory: {per_class: 0}
plugins:
  ranpac: {}
