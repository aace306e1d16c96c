description: EASE, ViT-B/16, ImageNet-R in ten tasks
extends: vit_ease_cifar100
data: {root: data/imagenet_r, download: imagenet_r}
scenario: {increment: 20}
