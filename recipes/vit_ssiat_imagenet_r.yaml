description: SSIAT, ViT-B/16, ImageNet-R in ten tasks
extends: vit_ssiat_cifar100
data: {root: data/imagenet_r, download: imagenet_r}
scenario: {increment: 20}
published: {average_incremental_accuracy: 83.63, source: "SSIAT's main table"}
