description: CODA-Prompt, ViT-B/16, ImageNet-R in ten tasks
extends: vit_coda_prompt_cifar100
data: {root: data/imagenet_r, download: imagenet_r}
scenario: {increment: 20}
train: {epochs: 50}  # as in LAMDA-PILOT
published: {average_incremental_accuracy: 78.47, source: "SSIAT's main table"}
