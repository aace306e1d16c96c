description: LongShortTerm + MDA, ViT-tiny, ImageNet-1K B500-C100
extends: parts/lst
scenario: {first: 500, increment: 100}
published: {average_incremental_accuracy: 72.30, source: "LongShortTerm, Table 1"}
