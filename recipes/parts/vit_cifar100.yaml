# The usual setting for pretrained models: ten tasks, no exemplars, and pixels from 0 to 1 as in LAMDA-PILOT.
data:
  root: data/cifar100
  download: cifar100
  image_size: 224
  centre_crop: 0.875
  crop_mode: resize_first
  interpolation: bicubic
  mean: [0, 0, 0]
  std: [1, 1, 1]
scenario: {order: 1993, increment: 10}
model: {backbone: vit_base_patch16_224.augreg_in21k, pretrained: true}
train: {epochs: 20, batch_size: 48, lr: 0.01, weight_decay: 5e-4, schedule: cosine}
memory: {per_class: 0}
