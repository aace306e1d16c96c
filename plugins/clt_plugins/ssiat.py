"""Tan et al., "Semantically-Shifted Incremental Adapter-Tuning is A Continual ViTransformer", CVPR 2024."""

import torch
from pydantic import NonNegativeInt, PositiveFloat, PositiveInt
from torch import Tensor

from clt.api import (
    ClassStatistics,
    CosineHead,
    Learner,
    MaskingPlugin,
    Task,
    add_adapters,
    hookimpl,
    own_features,
    train_head,
    vit_of,
)

EARLIER_FEATURES = "ssiat_earlier_features"
LEAST_WEIGHT = 1e-5


class SSIAT(MaskingPlugin):
    """SSIAT: one adapter goes on training, old means follow its drift, and the head is aligned on them."""

    roles = ("head", "adapting")
    per_class = ("gaussian_*",)
    not_online = "it reads the task's images again for their statistics"

    width: PositiveInt = 64
    """Of the adapter's bottleneck."""
    scale: PositiveFloat = 20.0
    """The fixed factor that turns cosines into logits."""
    sigma: PositiveFloat = 4.0
    """The reach of the Gaussian by which a new image's drift counts for an old class."""
    align_epochs: NonNegativeInt = 5
    """Epochs of classifier alignment."""
    align_lr: PositiveFloat = 0.01
    """Its first learning rate."""
    draws: PositiveInt = 256
    """Of each class, in each of those epochs."""

    @hookimpl(tryfirst=True)
    def build_model(self, learner: Learner) -> None:
        add_adapters(vit_of(learner.networks, "ssiat"), self.width)
        learner.head = head = CosineHead(learner.width)
        head.scale.requires_grad_(False).fill_(self.scale)

    @hookimpl
    def before_task(self, task: Task, learner: Learner) -> None:
        if task.old:
            learner.state[EARLIER_FEATURES] = own_features(task, learner)[0]

    @hookimpl
    def after_task(self, task: Task, learner: Learner) -> None:
        statistics, (features, labels) = ClassStatistics(learner), own_features(task, learner)
        if task.old:
            statistics.means.add_(
                drift(statistics.means, learner.state[EARLIER_FEATURES], features, self.sigma)
            )
            del learner.state[EARLIER_FEATURES]
        statistics.add(task, features, labels)
        if task.old:
            train_head(learner, statistics.sampler(task, self.draws), self.align_epochs, self.align_lr)


def drift(means: Tensor, before: Tensor, after: Tensor, sigma: float) -> Tensor:
    """How each mean has moved, from how the new images near it have."""
    weights = torch.exp(-torch.cdist(means, before).square() / (2 * sigma**2)) + LEAST_WEIGHT
    return weights @ (after - before) / weights.sum(dim=1, keepdim=True)
