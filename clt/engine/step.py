"""One stream's batch with its forward passes, each computed once and shared by every plugin."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from clt.data.batch import Batch
from clt.data.samples import Samples
from clt.engine.task import Task
from clt.models.learner import MAIN, Learner, Output, observing

Sampler = Callable[[Samples, int, int, np.random.Generator], np.ndarray]
"""Takes the samples, an epoch's steps and the batch size, and returns one row of indices for each step."""


@dataclass(frozen=True)
class Stream:
    """A source of batches, and the backbone that learns from them."""

    backbone: str = MAIN
    weight: float = 1.0
    """Multiplies all of this stream's losses."""
    sampler: Sampler | None = None
    """By default, shuffled passes over all the samples."""


@dataclass
class Step:
    task: Task
    stream: Stream
    batch: Batch
    learner: Learner
    streams: Mapping[str, "Step"]
    """Every stream's step, by backbone."""
    _teacher: Learner | None
    _forward: Callable[[Learner, str, Tensor], Output]

    @cached_property
    def student(self) -> Output:
        return self._forward(self.learner, self.stream.backbone, self.batch.images)

    @cached_property
    def teacher(self) -> Output:
        """The previous task's model on the same images. Its logits cover the old classes."""
        if self._teacher is None:
            raise RuntimeError("Task 0 has no teacher; check `step.task.old` first.")
        return self._forward(self._teacher, self.stream.backbone, self.batch.images)

    @property
    def can_drift(self) -> bool:
        """Whether there is a teacher and the backbone trains, so that distilling features has an effect."""
        return bool(self.task.old) and self.student.features.requires_grad

    def observe(self, backbone: str, gradients: bool = False) -> Output:
        """A backbone's output, normalised by this batch's statistics. Its running ones stay as they are."""
        with (
            observing(self.learner.backbones[backbone], batch_statistics=True),
            torch.set_grad_enabled(gradients),
        ):
            return self._forward(self.learner, backbone, self.batch.images)

    def cross_entropy(self, logits: Tensor | None = None) -> Tensor:
        """The batch's mean, with a mixed image's two labels weighed by their shares."""
        logits = self.student.logits if logits is None else logits
        log_probabilities = F.log_softmax(logits, dim=1)
        own = F.nll_loss(log_probabilities, self.batch.labels, reduction="none")
        partner = F.nll_loss(log_probabilities, self.batch.partner_labels, reduction="none")
        return torch.lerp(partner, own, self.batch.own_share).mean()
