"""Zhao et al., "Maintaining Discrimination and Fairness in Class Incremental Learning", CVPR 2020."""

from torch import Tensor

from clt.api import Learner, Plugin, Step, hookimpl


class WA(Plugin):
    """Weight Aligning: distils old logits, then shrinks the new classes' weights to the old ones' length."""

    roles = ("head",)
    first_task_options = ()

    @hookimpl
    def classification_loss(self, step: Step) -> Tensor:
        return step.task.taught_share * step.cross_entropy()

    @hookimpl
    def train_step(self, step: Step) -> dict[str, Tensor]:
        return {"distill": (1 - step.task.taught_share) * step.logit_distillation()} if step.task.old else {}

    @hookimpl
    def after_task(self, learner: Learner) -> None:
        learner.head.align()
