"""Hou et al., "Learning a Unified Classifier Incrementally via Rebalancing", CVPR 2019."""

from pydantic import NonNegativeFloat, PositiveInt
from torch import Tensor
from torch.nn import functional as F

from clt.api import Learner, Phase, Plugin, Step, Task, hookimpl, imprint_means, masked_mean


class Lucir(Plugin):
    """LUCIR: a cosine head, feature distillation, and a margin between old and new classes."""

    roles = ("head",)
    first_task_options = ()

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

    @property
    def not_online(self) -> str:  # type: ignore[override]
        return "imprinting reads a class's images in advance; set plugins.lucir.imprint=false" * self.imprint

    @hookimpl
    def build_model(self, learner: Learner) -> None:
        learner.use_cosine_head()

    @hookimpl
    def before_task(self, task: Task, learner: Learner) -> None:
        if self.imprint:
            imprint_means(task, learner)

    @hookimpl
    def plan_phases(self, task: Task, learner: Learner, phases: list[Phase]) -> None:
        if not task.revisited:
            phases[0].frozen.append(learner.head.old)

    @hookimpl
    def train_step(self, step: Step) -> dict[str, Tensor]:
        losses = {}
        if step.can_drift and self.distill:
            losses["distill"] = step.feature_distillation(self.distill)
        if step.task.old and step.task.new and self.ranking:
            hinge = self.margin_ranking(step.student.scores, step.batch.labels, len(step.task.old))
            losses["ranking"] = self.ranking * hinge
        return losses

    def margin_ranking(self, cosines: Tensor, labels: Tensor, old: int) -> Tensor:
        """The mean hinge between each old-class image's own cosine and its hardest new classes'."""
        own = cosines.gather(1, labels[:, None])
        hardest = cosines[:, old:].topk(min(self.negatives, cosines.shape[1] - old)).values
        hinges = F.relu(self.margin - own + hardest).mean(dim=1)
        return masked_mean(hinges, labels < old)
