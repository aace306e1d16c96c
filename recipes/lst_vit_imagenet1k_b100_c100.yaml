description: LongShortTerm + MDA, ViT-tiny, ImageNet-1K B100-C100
extends: parts/lst
scenario: {first: 100, increment: 100}
published: {average_incremental_accuracy: 67.08, source: "LongShortTerm, Table 1"}
