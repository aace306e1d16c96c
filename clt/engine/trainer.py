"""The loop over a phase's epochs and steps."""

import itertools
import math
import time
from collections.abc import Iterator
from functools import partial

import numpy as np
import torch
from torch import Tensor

from clt.data.batch import Batch
from clt.data.loader import Loader, Request
from clt.data.samples import Samples, upload
from clt.engine.graphs import GraphedUpdate
from clt.engine.optimizer import learning_rate
from clt.engine.sampling import Sampling
from clt.engine.update import Update
from clt.errors import CltError
from clt.models.learner import observing
from clt.report.progress import Progress, Status


class Trainer:
    def __init__(
        self, update: Update, samples: Samples, loader: Loader, progress: Progress, label: str
    ) -> None:
        self.update = update
        self.phase = phase = update.phase
        self.samples = samples if phase.augment_memory else loader.with_decoded_memory(samples)
        self.sampling = Sampling(phase, self.samples, update.task.seeds.at(phase.name))
        self.loader = loader
        self.progress = progress
        self.label = label
        self.labels = upload(samples.labels, samples.pixels)
        self.is_memory = upload(samples.is_memory, samples.pixels)
        self.step = GraphedUpdate(update, progress.note) if update.graphed else update

    def epochs(self, first: int) -> Iterator[Status]:
        """Trains from the epoch `first` on, and pauses at the end of each."""
        schedule, size = self.phase.schedule, self.sampling.batch_size
        total = self.sampling.first_step(schedule.epochs)
        ahead, behind = itertools.tee(self.sampling.requests(first))
        images = self.loader.fetch(self.samples, ahead, (total - self.sampling.first_step(first)) * size)
        fetched = zip(behind, images, strict=True)
        for epoch in range(first, schedule.epochs):
            self.sampling.seeds.at(epoch).seed_torch("dropout")
            means, steps, started = _Means(), self.sampling.steps(epoch), time.perf_counter()
            for step in steps:
                batches = [
                    self._batch(*next(fetched), stream.backbone, means) for stream in self.phase.streams
                ]
                self.update.optimizer.set_rate(learning_rate(schedule, epoch, (step + 0.5) / total))
                losses = self.step(batches)
                means.add(tuple(self.update.names), losses)
                if step == steps[-1] or self.progress.is_due():
                    values = self._checked(means.read(), epoch)
                    shown, seconds = (step + 1 - steps.start) * size, time.perf_counter() - started
                    left = (total - step - 1) * size
                    status = Status(
                        self.label, epoch, schedule.epochs, values, shown, seconds, left, total * size
                    )
                    self.progress.update(status)
            yield status

    def _batch(self, request: Request, images: Tensor, backbone: str, means: "_Means") -> Batch:
        rows = upload(request.rows, images)
        labels = self.labels[rows]
        batch = Batch(
            images, labels, self.is_memory[rows], labels.clone(), torch.ones_like(labels, dtype=torch.float)
        )
        with torch.no_grad():
            logged = self.update.plugins.call_each(
                "augment",
                batch=batch,
                memory_rows=np.flatnonzero(self.samples.is_memory[request.rows]),
                phase=self.phase,
                seeds=request.seeds,
                cosines=partial(self._cosines, backbone),
            )
        for plugin, numbers in logged.items():
            for name, number in (numbers or {}).items():
                means.add((f"{plugin}.{name}",), number.reshape(1))
        return batch

    def _cosines(self, backbone: str, images: Tensor) -> Tensor:
        learner = self.update.learner
        with observing(learner), self.update.runtime.any_shape():
            encoding = self.update.runtime.encode(learner.backbones[backbone], learner.normalised(images))
            return learner.head.cosines(encoding.features.float())

    def _checked(self, values: dict[str, float], epoch: int) -> dict[str, float]:
        if broken := [name for name, value in values.items() if not math.isfinite(value)]:
            raise CltError(
                f"Training diverged in {self.label}, epoch {epoch + 1}: {', '.join(broken)} is not finite. "
                "The last good checkpoint is kept. Try a lower train.lr, or train.clip_norm."
            )
        return values


class _Means:
    """Sums stay on the device until they are read, because reading waits for it."""

    def __init__(self) -> None:
        self.sums: dict[tuple[str, ...], tuple[Tensor, int]] = {}

    def add(self, names: tuple[str, ...], values: Tensor) -> None:
        total, count = self.sums.get(names, (0, 0))
        self.sums[names] = values + total, count + 1

    def read(self) -> dict[str, float]:
        totals: dict[str, tuple[float, int]] = {}
        for names, (sums, count) in self.sums.items():
            for name, value in zip(names, sums.tolist(), strict=True):
                total, seen = totals.get(name, (0.0, 0))
                totals[name] = total + value, seen + count
        return {name: total / count for name, (total, count) in totals.items()}
