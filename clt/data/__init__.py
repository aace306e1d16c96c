"""Data sources, class splits, decoding and augmentation."""
