description: L2P, ViT-B/16, ImageNet-R in ten tasks
extends: vit_l2p_cifar100
data: {root: data/imagenet_r, download: imagenet_r}
scenario: {increment: 20}
train: {batch_size: 32, epochs: 10}  # as in LAMDA-PILOT
published: {average_incremental_accuracy: 77.36, source: "SSIAT's main table"}
