description: APER with adapters, ViT-B/16, ImageNet-R in ten tasks
extends: vit_aper_cifar100
data: {root: data/imagenet_r, download: imagenet_r}
scenario: {increment: 20}
published: {average_incremental_accuracy: 72.42, source: "SSIAT's main table"}
