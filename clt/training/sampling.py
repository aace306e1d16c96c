"""Which samples each step of a phase shows."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice

import numpy as np

from clt.core.phase import Phase
from clt.core.step import Stream
from clt.data.loader import Request
from clt.data.samples import Samples
from clt.runtime.randomness import Seeds, cycle
from clt.training.stream import Arrival, OnlineStream, visible


@dataclass(frozen=True)
class Sampling:
    """Shuffled passes are laid end to end and cut into full batches.

    So every step has one shape, no image is dropped, and no batch is too small for BatchNorm.
    """

    phase: Phase
    samples: Samples
    seeds: Seeds

    @property
    def batch_size(self) -> int:
        return max(2, min(self.phase.schedule.batch_size, len(self.samples)))

    def first_step(self, epoch: int) -> int:
        return max(epoch, -(-epoch * len(self.samples) // self.batch_size))

    def steps(self, epoch: int) -> range:
        return range(self.first_step(epoch), self.first_step(epoch + 1))

    def requests(self, first_epoch: int) -> Iterator[Request]:
        """One request for each stream of each step."""
        first_sides = self.seeds.generator("sides").integers(2, size=len(self.samples))
        for epoch in range(first_epoch, self.phase.schedule.epochs):
            tables = [self._rows(stream, index, epoch) for index, stream in enumerate(self.phase.streams)]
            for step, batches in zip(self.steps(epoch), zip(*tables, strict=True), strict=True):
                for index, (stream, rows) in enumerate(zip(self.phase.streams, batches, strict=True)):
                    mirrored = (
                        (first_sides[rows] + epoch) % 2 == 1 if self.phase.schedule.alternate_flips else None
                    )
                    request = self._request(stream, rows, self.samples.is_memory[rows], step, index)
                    yield request._replace(mirrored=mirrored)

    def _request(self, stream: Stream, rows: np.ndarray, is_memory: np.ndarray, *place: int) -> Request:
        augmenters = self.phase.augmenters if stream.augmenters is None else stream.augmenters
        # No hook would augment a private stream's exemplars later.
        augmented = ~is_memory | self.phase.augment_memory | bool(stream.losses)
        return Request(rows, augmenters, augmented, self.seeds.at(*place), is_memory=is_memory)

    def _rows(self, stream: Stream, index: int, epoch: int) -> np.ndarray:
        steps, count = self.steps(epoch), len(self.samples)
        if stream.sampler:
            rng = self.seeds.at(epoch, index).generator("order")
            return stream.sampler(self.samples, len(steps), self.batch_size, rng)
        first_pass, offset = divmod(steps.start * self.batch_size, count)
        wanted = len(steps) * self.batch_size
        passes = range(first_pass, -(-steps.stop * self.batch_size // count))
        order = np.concatenate(
            [self.seeds.at(n, index).generator("order").permutation(count) for n in passes]
        )
        return order[offset : offset + wanted].reshape(len(steps), -1)


@dataclass(frozen=True)
class OnlineSampling(Sampling):
    """A step has the stream's next images, and as many from the reservoir. An epoch is a part of the pass."""

    online: OnlineStream
    updates: int
    """Steps for each batch of new images. Each draws from the reservoir anew."""

    @property
    def batch_size(self) -> int:
        return self.phase.schedule.batch_size * (1 + bool(self.online.capacity))

    def first_step(self, epoch: int) -> int:
        batches = self.online.batches(self.phase.schedule.batch_size)
        return self.updates * (epoch * batches // self.phase.schedule.epochs)

    def requests(self, first_epoch: int) -> Iterator[Request]:
        size, first = self.phase.schedule.batch_size, self.first_step(first_epoch) // self.updates
        arrivals = islice(enumerate(self.online.arrivals(size)), first, self.online.batches(size))
        for position, arrival in arrivals:
            for step in range(position * self.updates, (position + 1) * self.updates):
                for index, stream in enumerate(self.phase.streams):
                    rows = self._drawn(stream, arrival, self.seeds.at(step, index).generator("order"))
                    yield self._request(stream, rows, ~np.isin(rows, arrival.new), step, index)

    def _drawn(self, stream: Stream, arrival: Arrival, rng: np.random.Generator) -> np.ndarray:
        if not len(arrival.reservoir) and not stream.sampler:
            return np.resize(arrival.new, max(2, len(arrival.new)))  # BatchNorm needs two images
        if not stream.sampler:
            return np.concatenate([arrival.new, cycle(arrival.reservoir, len(arrival.new), rng)])
        rows, samples = visible(self.samples, arrival)
        size = max(2, len(arrival.new) * (1 + bool(len(arrival.reservoir))))
        return rows[stream.sampler(samples, 1, size, rng)[0]]
