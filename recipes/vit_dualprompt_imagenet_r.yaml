description: DualPrompt, ViT-B/16, ImageNet-R in ten tasks
extends: vit_dualprompt_cifar100
data: {root: data/imagenet_r, download: imagenet_r}
scenario: {increment: 20}
train: {epochs: 10}  # as in LAMDA-PILOT
published: {average_incremental_accuracy: 74.28, source: "SSIAT's main table"}
