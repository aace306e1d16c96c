"""The long memory's batches."""

import numpy as np

from clt.api import Samples, cycle


def balanced_batches(
    new_share: float, samples: Samples, steps: int, batch_size: int, rng: np.random.Generator
) -> np.ndarray:
    """Line 5 of Algorithm 1: a share of new images, and exemplars for the rest."""
    new, memory = np.flatnonzero(~samples.is_memory), np.flatnonzero(samples.is_memory)
    if not len(memory):
        return cycle(new, steps * batch_size, rng).reshape(steps, -1)
    count = min(batch_size - 1, max(1, round(batch_size * new_share))) if new_share else 0
    parts = (new, count), (memory, batch_size - count)
    return np.hstack([cycle(rows, steps * size, rng).reshape(steps, size) for rows, size in parts])
