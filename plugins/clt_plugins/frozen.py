"""Closed-form heads on a frozen backbone. Both come from running sums, so the order of tasks does not matter.

SimpleCIL: Zhou et al., "Revisiting Class-Incremental Learning with Pre-Trained Models", 2023.
RanPAC: McDonnell et al., "RanPAC: Random Projections and Pre-trained Models for Continual Learning", 2023.
"""

from functools import cached_property, partial
from typing import cast

import torch
from pydantic import NonNegativeFloat, NonNegativeInt, PositiveFloat
from torch import Tensor
from torch.nn import functional as F

from clt.api import (
    SHARPNESS,
    Head,
    Learner,
    LeftOut,
    Phase,
    Plugin,
    Task,
    class_sums,
    cosine_matrix,
    hookimpl,
    is_adapted,
    left_out_cosines,
    own_features,
    sums_without,
    with_columns,
)

SUMS, COUNTS, GRAM = "class_sums", "class_counts", "gram"
LENGTH = 4
"""Of RanPAC's feature vectors, so that an untrained backbone can learn task 0 under its head."""
ROWS = 4096


class Frozen(Plugin):
    roles = ("head", "growth", "backbones")

    @hookimpl(trylast=True)
    def plan_phases(self, task: Task, learner: Learner, phases: list[Phase]) -> None:
        """A backbone that is not pretrained trains in task 0 alone, and so do a pretrained one's adapters."""
        if task.old or all(each.pretrained and not is_adapted(each) for each in learner.backbones.values()):
            phases[0].schedule = phases[0].schedule.with_changes(epochs=0)


class SimpleCIL(Frozen):
    """SimpleCIL: on a frozen backbone, each class's weights are the mean of its features."""

    per_class = (SUMS, COUNTS)

    @hookimpl
    def build_model(self, learner: Learner) -> None:
        learner.use_cosine_head()

    @hookimpl
    def after_task(self, task: Task, learner: Learner) -> None:
        sums, counts = _totals(*own_features(task, learner), len(task.names))
        _set_means(learner, _added(learner, SUMS, sums), _added(learner, COUNTS, counts))

    @hookimpl
    def fit_head(self, learner: Learner, features: Tensor, labels: Tensor) -> LeftOut:
        sums, counts = _totals(features, labels, len(learner.head.weight))
        _set_means(learner, sums, counts)
        return lambda rows: SHARPNESS * left_out_cosines(sums, counts, features[rows], labels[rows])


def _set_means(learner: Learner, sums: Tensor, counts: Tensor) -> None:
    learner.head.set_weight(sums / counts)
    learner.head.get_parameter("scale").data.fill_(SHARPNESS)


class RidgeHead(Head):
    projection: Tensor

    def __init__(self, width: int, projected: int) -> None:
        super().__init__(projected or width)
        self.register_buffer("projection", torch.randn(width, projected) * (2 / max(1, projected)) ** 0.5)

    def expand(self, features: Tensor) -> Tensor:
        features = LENGTH * F.normalize(features, dim=-1)
        return F.relu(features @ self.projection) if self.projection.numel() else features

    def cosines(self, features: Tensor) -> Tensor:
        return cosine_matrix(self.expand(features), self.weight)

    def forward(self, features: Tensor) -> tuple[Tensor, Tensor]:
        logits = F.linear(self.expand(features), self.weight)
        return logits, logits

    def moments(self, features: Tensor, labels: Tensor) -> list[Tensor]:
        """The Gram matrix of the expanded features, and each class's sum and count."""
        totals: list[Tensor] = []
        for rows, their_labels in zip(features.split(ROWS), labels.split(ROWS), strict=True):
            expanded = self.expand(rows)
            parts = [expanded.T @ expanded, *_totals(expanded, their_labels, len(self.old) + len(self.new))]
            totals = list(map(torch.add, totals, parts)) or parts
        return totals


class RanPAC(Frozen):
    """RanPAC: ridge regression on random features of a frozen backbone, with every class weighed alike."""

    per_class = (SUMS, COUNTS)

    features: NonNegativeInt = 2000
    """M, the number of random features; the sums are M x M numbers. 0 uses the backbone's own."""
    ridge: PositiveFloat = 0.3
    """Lambda, as a multiple of a feature vector's mean squared length."""
    rare_boost: NonNegativeFloat = 0
    """A class of n images has its scores multiplied by 1 + this / n, since noise in its mean shrinks them."""

    @hookimpl
    def build_model(self, learner: Learner) -> None:
        learner.head = RidgeHead(learner.width, self.features)

    @hookimpl
    def after_task(self, task: Task, learner: Learner) -> None:
        head = cast(RidgeHead, learner.head)
        moments = head.moments(*own_features(task, learner))
        totals = map(partial(_added, learner), (GRAM, SUMS, COUNTS), moments)
        head.set_weight(SHARPNESS * BalancedRidge(self.ridge, self.rare_boost, *totals).weight())

    @hookimpl
    def fit_head(self, learner: Learner, features: Tensor, labels: Tensor) -> LeftOut:
        head = cast(RidgeHead, learner.head)
        ridge = BalancedRidge(self.ridge, self.rare_boost, *head.moments(features, labels))
        head.set_weight(SHARPNESS * ridge.weight())
        return lambda rows: SHARPNESS * ridge.left_out(head.expand(features[rows]), labels[rows])


class BalancedRidge:
    """W = (G + lambda I)^-1 Q, as if every class had equally many images, and the pooled scatter."""

    def __init__(self, ridge: float, rare_boost: float, gram: Tensor, sums: Tensor, counts: Tensor) -> None:
        gram, self.sums, self.counts = gram.double(), sums.double(), counts.double()
        self.means, self.even = self.sums / counts, self.counts.mean()
        self.rare_boost = rare_boost
        balanced = gram.addmm(self.means.T, (self.even - counts) * self.means)
        balanced.diagonal().add_(ridge * gram.trace() / counts.sum())
        self.factor = torch.linalg.cholesky(balanced)

    def weight(self) -> Tensor:
        return torch.cholesky_solve((self._scale(self.counts) * self.means).T, self.factor).T.float()

    def left_out(self, rows: Tensor, labels: Tensor) -> Tensor:
        """Leaving a group out adds U' D U to the matrix. Lambda and the even count stay as they are."""
        classes, rest, remaining = sums_without(self.sums, self.counts, rows := rows.double(), labels)
        means = rest / remaining.clamp(min=1) * (remaining > 0)
        changed = self._whitened(torch.cat([rows, self.means[classes], means], dim=1))  # U, where G is I
        signs = [-torch.ones_like(rows[:, :, :1]), self.counts[classes] - self.even, self.even - remaining]
        scaled, own = torch.cat(signs, dim=1) * changed, changed[:, : rows.shape[1]]
        if changed.shape[1] < changed.shape[2]:  # Woodbury's identity gives the smaller system
            solved = (
                own - torch.linalg.solve(_plus_identity(scaled @ changed.mT), scaled @ own.mT).mT @ changed
            )
        else:
            solved = torch.linalg.solve(_plus_identity(changed.mT @ scaled), own.mT).mT
        replaced = solved @ (self._scale(remaining.clamp(min=1)) * changed[:, -classes.shape[1] :]).mT
        return with_columns(solved.float() @ self._white_targets.T, classes, replaced.float())

    def _scale(self, counts: Tensor) -> Tensor:
        """From a class's mean to its column of Q. A class of the even count gets no boost."""
        return self.even * (1 + self.rare_boost / counts) / (1 + self.rare_boost / self.even)

    @cached_property
    def _white_targets(self) -> Tensor:
        return self._whitened(self._scale(self.counts) * self.means).float()

    def _whitened(self, rows: Tensor) -> Tensor:
        flat = torch.linalg.solve_triangular(self.factor, rows.flatten(0, -2).T, upper=False)
        return flat.T.reshape(rows.shape)


def _plus_identity(matrices: Tensor) -> Tensor:
    matrices.diagonal(dim1=1, dim2=2).add_(1)
    return matrices


def _totals(features: Tensor, labels: Tensor, classes: int) -> tuple[Tensor, Tensor]:
    return class_sums(features, labels, classes), class_sums(
        torch.ones_like(features[:, :1]), labels, classes
    )


def _added(learner: Learner, key: str, total: Tensor) -> Tensor:
    """Adds a task's total to the running one, which may have fewer rows."""
    if key in learner.state:
        total[: len(learner.state[key])] += learner.state[key]
    learner.state[key] = total
    return total
