"""The loop over a phase's epochs and steps."""

import itertools
import math
import time
from collections.abc import Iterator
from functools import partial

import numpy as np
import torch
from torch import Tensor

from clt.core.step import Stream
from clt.data.batch import Batch
from clt.data.loader import Request
from clt.data.samples import Samples, upload
from clt.errors import CltError, UserError
from clt.models import MAIN
from clt.models.learner import observing
from clt.runtime import distributed
from clt.runtime.randomness import Seeds
from clt.training.context import TaskContext
from clt.training.graphs import GraphedUpdate
from clt.training.optimizer import learning_rate
from clt.training.pieces import encode_in_pieces
from clt.training.sampling import OnlineSampling, Sampling
from clt.training.update import Update
from clt.ui.progress import Status


class PhaseTrainer:
    def __init__(
        self, context: TaskContext, update: Update, samples: Samples, seeds: Seeds, label: str
    ) -> None:
        """`samples` are all of the task's, of which the phase keeps some."""
        self.update, loader, progress = update, context.loader, context.progress
        self.phase = phase = update.phase
        kept = phase.keep(samples) if phase.keep else np.ones(len(samples), dtype=bool)
        if not kept.any():
            raise UserError(f"There are no images to train on in {label}. Is the memory too small?")
        samples = samples if kept.all() else samples.keeping(kept)
        self.samples = samples if phase.augment_memory else loader.with_decoded_memory(samples)
        arguments = phase, self.samples, seeds.at(phase.name)
        self.sampling = (
            OnlineSampling(*arguments, context.stream, context.method.recipe.scenario.updates)
            if context.stream and phase.name == MAIN
            else Sampling(*arguments)
        )
        self.loader = loader
        self.progress = progress
        self.label = label
        self.labels, self.positions = (
            upload(each, samples.pixels) for each in (samples.labels, np.flatnonzero(kept))
        )
        self.step = GraphedUpdate(update, progress.note) if update.lanes else update

    def epochs(self, first: int) -> Iterator[Status]:
        """Trains from the epoch `first` on, and pauses at the end of each."""
        schedule, size = self.phase.schedule, self.sampling.batch_size
        total = self.sampling.first_step(schedule.epochs)
        ahead, behind = itertools.tee(self.sampling.requests(first))
        images_left = (total - self.sampling.first_step(first)) * size
        images = self.loader.fetch(self.samples, ahead, images_left, together=True)
        fetched = zip(behind, images, strict=True)
        for epoch in range(first, schedule.epochs):
            means, steps, started = _Means(), self.sampling.steps(epoch), time.perf_counter()
            self._begin_epoch(epoch)
            for step in steps:
                batches = [self._batch(*next(fetched), stream, means) for stream in self.phase.streams]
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
            self._share_statistics()
            yield status

    def _begin_epoch(self, epoch: int) -> None:
        update, seeds = self.update, self.sampling.seeds.at(epoch)
        seeds.seed_torch("before_epoch")
        with observing(update.learner):
            update.plugins.call("before_epoch", task=update.task, phase=self.phase, learner=update.learner)
        (seeds.at(distributed.rank()) if distributed.rank() else seeds).seed_torch("dropout")

    def _share_statistics(self) -> None:
        """Each rank's BatchNorm has seen only its share of each batch."""
        norms = [each for each in self.update.learner.modules() if each.training]
        names = ("running_mean", "running_var")
        distributed.average(
            [tensor for norm in norms for name, tensor in norm.named_buffers(recurse=False) if name in names]
        )

    def _batch(self, request: Request, images: Tensor, stream: Stream, means: "_Means") -> Batch:
        assert request.is_memory is not None
        rows = upload(request.rows, images)
        labels, whole = self.labels[rows], torch.ones_like(rows, dtype=torch.float)
        batch = Batch(
            images, labels, upload(request.is_memory, rows), self.positions[rows], labels.clone(), whole
        )
        if stream.losses:
            return batch
        with torch.no_grad():
            logged = self.update.plugins.call_each(
                "augment",
                task=self.update.task,
                batch=batch,
                memory_rows=np.flatnonzero(request.is_memory),
                phase=self.phase,
                seeds=request.seeds,
                cosines=partial(self._cosines, stream.backbone),
            )
        for plugin, numbers in logged.items():
            for name, number in (numbers or {}).items():
                means.add((f"{plugin}.{name}",), number.reshape(1))
        return batch

    def _cosines(self, backbone: str, images: Tensor) -> Tensor:
        learner, runtime = self.update.learner, self.update.runtime
        with observing(learner), runtime.any_shape():
            inputs = learner.normalised(images)
            encoding = encode_in_pieces(
                runtime.encode, learner.backbones[backbone], inputs, runtime.micro_batch
            )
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
