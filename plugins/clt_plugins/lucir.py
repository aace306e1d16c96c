"""Hou et al., "Learning a Unified Classifier Incrementally via Rebalancing", CVPR 2019."""

import math

import torch
from pydantic import NonNegativeFloat, PositiveInt
from torch import Tensor
from torch.nn import functional as F

from clt.api import Learner, Phase, Plugin, Step, Task, cosine_distance, hookimpl


class Lucir(Plugin):
    """LUCIR: a cosine head, feature distillation, and a margin between old and new classes."""

    roles = ("head",)

    distill: NonNegativeFloat = 5.0
    """The base weight of feature distillation: 5 on CIFAR and 10 on ImageNet."""
    ranking: NonNegativeFloat = 1.0
    """The weight of the margin ranking loss."""
    margin: float = 0.5
    """By how much an exemplar's own cosine should exceed those of the new classes."""
    negatives: PositiveInt = 2
    """How many of the nearest new classes the margin applies to."""
    imprint: bool = True
    """Start each new class's weights at its mean feature."""

    @hookimpl
    def build_model(self, learner: Learner) -> None:
        learner.use_cosine_head()

    @hookimpl
    def before_task(self, task: Task, learner: Learner) -> None:
        if not (task.old and self.imprint):
            return
        new = task.samples.keeping(~task.samples.is_memory)
        features = F.normalize(task.features(learner, new))
        means = torch.stack([features[new.labels == label].mean(dim=0) for label in task.new])
        with torch.no_grad():
            learner.head.new.copy_(F.normalize(means)).mul_(learner.head.old.norm(dim=1).mean())

    @hookimpl
    def plan_phases(self, learner: Learner, phases: list[Phase]) -> None:
        phases[0].frozen.append(learner.head.old)

    @hookimpl
    def train_step(self, step: Step) -> dict[str, Tensor]:
        old, new = len(step.task.old), len(step.task.new)
        losses = {}
        if step.can_drift and self.distill:
            weight = self.distill * math.sqrt(old / new)
            losses["distill"] = weight * cosine_distance(step.student.features, step.teacher.features)
        if old and self.ranking:
            losses["ranking"] = self.ranking * self.margin_ranking(
                step.student.scores, step.batch.labels, old
            )
        return losses

    def margin_ranking(self, cosines: Tensor, labels: Tensor, old: int) -> Tensor:
        """The mean hinge between each old-class image's own cosine and its hardest new classes'."""
        own = cosines.gather(1, labels[:, None])
        hardest = cosines[:, old:].topk(min(self.negatives, cosines.shape[1] - old)).values
        hinges = F.relu(self.margin - own + hardest).mean(dim=1)
        is_old = labels < old
        return (hinges * is_old).sum() / is_old.sum().clamp(min=1)
