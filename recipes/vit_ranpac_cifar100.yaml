description: RanPAC with adapters in task 0, ViT-B/16, CIFAR-100 in ten tasks
extends: parts/vit_cifar100
data: {centre_crop: 1}  # its authors show the whole of a CIFAR image
plugins:
  adapter: {}
  ranpac: {features: 10000}
