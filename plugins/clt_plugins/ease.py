"""Zhou et al., "Expandable Subspace Ensemble for Pre-Trained Model-Based CIL", CVPR 2024."""

from typing import cast

import torch
from pydantic import NonNegativeFloat, PositiveInt
from torch import Tensor
from torch.nn import functional as F

from clt.api import (
    SHARPNESS,
    ClassStatistics,
    CosineHead,
    Learner,
    MaskingPlugin,
    Passes,
    Task,
    add_adapters,
    cosine_matrix,
    hookimpl,
    own_features,
    vit_of,
)


class EASE(MaskingPlugin):
    """EASE: a frozen ViT with an adapter for each task, whose subspaces all vote by their class means."""

    roles = ("head", "growth", "adapting")
    per_class = ("gaussian_*",)
    not_online = "it reads the task's images again for their statistics"
    not_in_domains = "it gives each class the subspace of one task"

    width: PositiveInt = 64
    """Of each adapter's bottleneck."""
    alpha: NonNegativeFloat = 0.1
    """The weight of the other subspaces' mean cosine, beside that of the class's own."""

    @hookimpl(tryfirst=True)
    def build_model(self, learner: Learner) -> None:
        add_adapters(vit_of(learner.networks, "ease"), self.width)
        learner.wrap_backbone(lambda inner: Passes(inner, [0]))
        learner.head = CosineHead(learner.width)

    @hookimpl
    def grow_model(self, learner: Learner, task_index: int) -> None:
        for passes in (cast(Passes, each) for each in learner.backbones.values()):
            add_adapters(vit_of(passes, "ease"), self.width)
            passes.choices.append(task_index)
            passes.width += passes.inner.width
        learner.head.widen(passes.inner.width)

    @hookimpl
    def before_task(self, task: Task, learner: Learner) -> None:
        """The new adapter trains under a fresh head of its own subspace."""
        subspaces = _split(learner.head.weight.detach(), task.index + 1)
        subspaces[:, :-1] = 0
        learner.head.set_weight(subspaces.flatten(1))
        learner.head.get_parameter("scale").data.fill_(1)

    @hookimpl
    def after_task(self, task: Task, learner: Learner) -> None:
        statistics, (features, labels) = ClassStatistics(learner), own_features(task, learner)
        if task.old:
            statistics.widen(learner.width)
        statistics.add(task, features, labels, covariances=False)
        means = _split(statistics.means, task.index + 1)
        complete(means, statistics.tasks.long())
        learner.head.set_weight(statistics.means)

    @hookimpl
    def classify(self, learner: Learner, backbone: str, features: Tensor) -> Tensor:
        count = len(cast(Passes, learner.backbones[backbone]).choices)
        is_own = (
            ClassStatistics(learner).tasks[:, None] == torch.arange(count, device=features.device)
        ).float()
        weights = is_own + (1 - is_own) * self.alpha / max(1, count - 1)
        means = F.normalize(_split(learner.head.weight, count), dim=2) * weights[:, :, None]
        return SHARPNESS * F.normalize(_split(features, count), dim=2).flatten(1) @ means.flatten(1).T


def complete(means: Tensor, tasks: Tensor) -> None:
    """Fills in each class's mean in the subspaces that came after it, in classes x subspaces x width.

    It mixes the means of the classes that were seen there, by their likeness in its own subspace.
    """
    for own in tasks.unique().tolist():
        for later in range(own + 1, means.shape[1]):
            old, seen = tasks == own, tasks >= later
            if seen.any():
                likeness = cosine_matrix(means[old, own], means[seen, own]).softmax(dim=1)
                means[old, later] = likeness @ means[seen, later]


def _split(rows: Tensor, subspaces: int) -> Tensor:
    return rows.unflatten(1, (subspaces, -1))
