"""One stream's batch with its forward passes, each computed once and shared by every plugin."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from clt.core.task import Task
from clt.data.batch import Batch
from clt.data.samples import Samples
from clt.mathematics import adaptive_weight, cosine_distance, soft_distillation
from clt.models import MAIN
from clt.models.learner import Learner, Output, observing
from clt.recipe.schema import Augmenter
from clt.runtime import distributed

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
    losses: Callable[["Step"], Mapping[str, Tensor]] | None = None
    """Makes the stream private: these are its only losses, and no plugin's hook sees its batches."""
    augmenters: list[Augmenter] | None = None
    """By default, the phase's."""
    purpose: str = ""
    """Tells a backbone's further streams from its first."""

    @property
    def name(self) -> str:
        return f"{self.backbone}.{self.purpose}" if self.purpose else self.backbone


@dataclass
class Step:
    """The batch and every output cover the whole batch, however many ranks and micro-batches share it."""

    task: Task
    stream: Stream
    batch: Batch
    learner: Learner
    streams: Mapping[str, "Step"]
    """Every stream's step, by name."""
    _teacher: Learner | None
    _forward: Callable[[Learner, str, Tensor], Output]
    _label_smoothing: float = 0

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

    def over_labels(self, loss: Callable[[Tensor], Tensor]) -> Tensor:
        """The batch's mean of a loss for each image, weighing a mixed image's two labels by their shares."""
        own, partner = loss(self.batch.labels), loss(self.batch.partner_labels)
        return torch.lerp(partner, own, self.batch.own_share).mean()

    def cross_entropy(self, logits: Tensor | None = None) -> Tensor:
        logs = F.log_softmax(self.student.logits if logits is None else logits, dim=1)
        loss = self.over_labels(lambda labels: F.nll_loss(logs, labels, reduction="none"))
        if not self._label_smoothing:
            return loss
        spread = (
            -logs.nan_to_num(neginf=0).sum() / logs.isfinite().sum()
        )  # over the classes that are not masked
        return torch.lerp(loss, spread, self._label_smoothing)

    def logit_distillation(self, temperature: float = 2) -> Tensor:
        """Cross-entropy between the teacher's and the student's softened logits of the old classes."""
        return soft_distillation(
            self.student.logits[:, : len(self.task.old)], self.teacher.logits, temperature
        )

    def feature_distillation(self, weight: float) -> Tensor:
        """1 - cos(student, teacher), times the weight and sqrt(old / taught classes) (Hou et al., 2019)."""
        weight = adaptive_weight(weight, len(self.task.old), len(self.task.taught))
        return weight * cosine_distance(self.student.features, self.teacher.features)

    def gradient(self, loss: Tensor, module: nn.Module) -> Tensor:
        """The loss's gradient for all of a module's parameters, end to end, in a phase that only measures."""
        free = [each for each in module.parameters() if each.requires_grad]
        found = dict(zip(free, torch.autograd.grad(loss, free, materialize_grads=True), strict=True))
        parts = (found[each] if each in found else torch.zeros_like(each) for each in module.parameters())
        distributed.average([flat := torch.cat([part.flatten() for part in parts])])
        return flat
