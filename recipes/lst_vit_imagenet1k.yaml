description: LongShortTerm + MDA, ViT-tiny, ImageNet-1K B500-C50
extends: parts/lst
scenario: {first: 500, increment: 50}
published: {average_incremental_accuracy: 68.85, source: "LongShortTerm, Table 1"}
