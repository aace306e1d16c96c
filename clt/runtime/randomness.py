"""Random draws derived from where they are used, so that no generator state needs saving."""

import hashlib
from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Seeds:
    """A place in a run, such as (seed, task, phase, step). Each purpose there has its own generator."""

    place: tuple[int | str, ...]

    def at(self, *keys: int | str) -> "Seeds":
        return Seeds((*self.place, *keys))

    def generator(self, purpose: str) -> np.random.Generator:
        return np.random.default_rng(self._seed(purpose))

    def seed_torch(self, purpose: str) -> None:
        """Seeds torch's global generators, which weight initialisation and dropout draw from."""
        import torch  # planning tasks, and so a report, needs none

        # torch.manual_seed formats a traceback for each kind of device that has not started, which is slow.
        seed = torch.manual_seed if torch.accelerator.is_available() else torch.default_generator.manual_seed
        seed(self._seed(purpose))

    def _seed(self, purpose: str) -> int:
        digest = hashlib.blake2b(repr((*self.place, purpose)).encode(), digest_size=8).digest()
        return int.from_bytes(digest, "little")


def cycle(rows: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """Draws `count` of `rows` in shuffled passes: none comes twice before all have come once."""
    passes = max(1, -(-count // len(rows)))
    return rng.permuted(np.tile(rows, (passes, 1)), axis=1).ravel()[:count]
