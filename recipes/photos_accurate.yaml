description: For `clt learn`, where accuracy counts for more than time. A frozen pretrained ViT-base.
extends: photos
model: {backbone: vit_base_patch16_224.augreg_in21k}
data: {image_size: 288}
plugins:
  patch_mean: {block: 2}
  ranpac: {ridge: 0.01}
