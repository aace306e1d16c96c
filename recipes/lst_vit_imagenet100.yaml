description: LongShortTerm + MDA, ViT-tiny, ImageNet-100 B50-C10
extends: parts/lst_imagenet100
scenario: {first: 50, increment: 10}
published: {average_incremental_accuracy: 80.82, source: "LongShortTerm, Table 1"}
