description: LongShortTerm + MDA, ViT-tiny, ImageNet-100 B10-C10
extends: parts/lst_imagenet100
scenario: {first: 10, increment: 10}
published: {average_incremental_accuracy: 70.27, source: "LongShortTerm, Table 1"}
