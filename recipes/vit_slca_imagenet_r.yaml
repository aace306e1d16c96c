description: SLCA, ViT-B/16, ImageNet-R in ten tasks
extends: vit_slca_cifar100
data: {root: data/imagenet_r, download: imagenet_r}
scenario: {increment: 20}
published: {average_incremental_accuracy: 83.29, source: "SSIAT's main table"}
