"""Goswami et al., "FeCAM: Exploiting the Heterogeneity of Class Distributions", NeurIPS 2023."""

import torch
from pydantic import NonNegativeFloat, PositiveFloat
from torch import Tensor
from torch.nn import functional as F

from clt.api import SHARPNESS, ClassStatistics, CosineHead, Learner, Task, hookimpl, own_features
from clt_plugins.frozen import Frozen

WHITENING = "fecam_whitening"


class FeCAM(Frozen):
    """FeCAM: on a frozen backbone, answers by the Mahalanobis distance under each class's own covariance."""

    per_class = ("gaussian_*", WHITENING)

    power: PositiveFloat | None = None
    """Of Tukey's transformation. By default 0.5, and 1, which changes nothing, for a pretrained backbone."""
    diagonal: PositiveFloat = 1.0
    """Gamma 1: how much of the mean variance is added to each variance."""
    off_diagonal: NonNegativeFloat = 1.0
    """Gamma 2: how much of the mean covariance is added to each covariance."""

    @hookimpl
    def build_model(self, learner: Learner) -> None:
        learner.head = CosineHead(learner.width)  # the last ReLU stays, for the square root

    @hookimpl
    def after_task(self, task: Task, learner: Learner) -> None:
        statistics, (features, labels) = ClassStatistics(learner), own_features(task, learner)
        statistics.add(task, self._transformed(learner, features), labels)
        learner.head.set_weight(statistics.means)
        matrices = torch.empty_like(statistics.covariances)
        if task.old:
            matrices[: len(task.old)] = learner.state[WHITENING]
        for label in task.taught:  # no other class's covariance has changed
            matrices[label] = self.whitening(statistics.covariances[label])
        learner.state[WHITENING] = matrices

    @hookimpl
    def classify(self, learner: Learner, features: Tensor) -> Tensor:
        gaps = F.normalize(self._transformed(learner, features)) - F.normalize(learner.head.weight)[:, None]
        return -SHARPNESS * (gaps @ learner.state[WHITENING]).square().sum(dim=2).T

    def whitening(self, covariance: Tensor) -> Tensor:
        """W with W W' = the inverse of the covariance, once that is shrunk and made a correlation matrix."""
        covariance, width = covariance.double(), len(covariance)
        is_diagonal = torch.eye(width, dtype=torch.bool, device=covariance.device)
        variance, others = covariance.diagonal().mean(), covariance[~is_diagonal].mean()
        shrunk = covariance + torch.where(
            is_diagonal, self.diagonal * variance + 1e-12, self.off_diagonal * others
        )
        spreads = shrunk.diagonal().sqrt()
        values, directions = torch.linalg.eigh(shrunk / spreads.outer(spreads))
        return (directions / values.clamp(min=1e-6).sqrt()).float()

    def _transformed(self, learner: Learner, features: Tensor) -> Tensor:
        power = self.power or (1 if next(iter(learner.backbones.values())).pretrained else 0.5)
        return features.sign() * features.abs() ** power
