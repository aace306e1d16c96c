"""An online task: one pass over its images, beside a reservoir that every step updates."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from clt.data.samples import NOT_KEPT, Samples
from clt.runtime.randomness import Seeds


class Arrival(NamedTuple):
    """One step of the stream, as rows of the task's samples."""

    new: np.ndarray
    reservoir: np.ndarray
    """As it was before these images came."""


@dataclass(frozen=True)
class OnlineStream:
    """Vitter's algorithm R. It ignores the model, so it can be run again to resume, and for each branch."""

    samples: Samples
    capacity: int
    seen: int
    """How many images the earlier tasks brought."""
    seeds: Seeds

    def batches(self, batch_size: int) -> int:
        return -(-int((~self.samples.is_memory).sum()) // batch_size)

    def arrivals(self, batch_size: int) -> Iterator[Arrival]:
        """The last has no new images, and shows what the task leaves in the reservoir."""
        own = self.seeds.generator("stream").permutation(np.flatnonzero(~self.samples.is_memory))
        slots = self.seeds.generator("slots").integers(self.seen + 1 + np.arange(len(own)))
        old, kept = self._last_to_go_first(), list[int]()
        for start in range(0, len(own), batch_size):
            batch = slice(start, start + batch_size)
            yield Arrival(own[batch], np.array(old + kept, dtype=np.int64))
            for row, slot in zip(own[batch].tolist(), slots[batch].tolist(), strict=True):
                if len(old) + len(kept) < self.capacity:
                    kept.append(row)
                elif slot < len(old):
                    old.pop()
                    kept.append(row)
                elif slot < self.capacity:
                    kept[slot - len(old)] = row
        yield Arrival(own[:0], np.array(old + kept, dtype=np.int64))

    def final_ranks(self) -> np.ndarray:
        """The ranks after the task. Those of a class that it has images of are drawn anew."""
        *_, (_, rows) = self.arrivals(len(self.samples))
        samples, ranks = self.samples, np.full(len(self.samples), NOT_KEPT)
        ranks[rows] = samples.ranks[rows]
        for label in np.unique(samples.labels[~samples.is_memory]):
            own = np.sort(rows[samples.labels[rows] == label])
            ranks[own] = self.seeds.at(int(label)).generator("ranks").permutation(len(own))
        return ranks

    def _last_to_go_first(self) -> list[int]:
        """Ranks are random, so a class may lose its worst rank first, and its stored file need not change."""
        rows = np.flatnonzero(self.samples.is_memory)
        labels, keys = self.samples.labels[rows], self.seeds.generator("eviction").random(len(rows))
        places = np.empty(len(rows))
        places[np.lexsort((self.samples.ranks[rows], labels))] = keys[np.lexsort((keys, labels))]
        return rows[places.argsort()].tolist()


def visible(samples: Samples, arrival: Arrival) -> tuple[np.ndarray, Samples]:
    """What a sampler may choose from at one step, with its rows. All of the reservoir counts as memory."""
    rows = np.concatenate([arrival.reservoir, arrival.new])
    return rows, Samples(
        [samples.images[row] for row in rows],
        samples.labels[rows],
        np.arange(len(rows)) < len(arrival.reservoir),
        samples.ranks[rows],
        samples.pixels[:0],
    )
