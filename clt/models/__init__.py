"""Backbones, heads, and the learner that joins them."""

MAIN = "main"
"""The name of a branch, backbone, phase or stream when there is only one."""
