description: LongShortTerm + MDA, ViT-tiny, ImageNet-100 B50-C5
extends: parts/lst_imagenet100
scenario: {first: 50, increment: 5}
published: {average_incremental_accuracy: 78.61, source: "LongShortTerm, Table 1"}
