"""Backbones, heads, and the learner that joins them."""
