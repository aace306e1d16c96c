"""Li and Hoiem, "Learning without Forgetting", ECCV 2016."""

import numpy as np
import torch
from pydantic import NonNegativeFloat, PositiveFloat
from torch import Tensor

from clt.api import Learner, Phase, Plugin, Step, Task, hookimpl


class LwF(Plugin):
    """LwF: distils the old classes' logits. Without a memory, only the new ones meet the labels."""

    roles = ("head",)
    first_task_options = ()

    distill: NonNegativeFloat = 1.0
    """The weight of distillation."""
    temperature: PositiveFloat = 2.0
    """Softens both models' logits."""

    @hookimpl
    def plan_phases(self, task: Task, learner: Learner, phases: list[Phase]) -> None:
        if _sees_only_new_classes(task):
            phases[0].frozen += [
                part for name, part in learner.head.named_parameters() if name.startswith("old")
            ]

    @hookimpl
    def classification_loss(self, step: Step) -> Tensor:
        logits = step.student.logits
        if _sees_only_new_classes(step.task):
            is_old = torch.arange(logits.shape[1], device=logits.device) < len(step.task.old)
            logits = logits.masked_fill(is_old, -torch.inf)
        return step.cross_entropy(logits)

    @hookimpl
    def train_step(self, step: Step) -> dict[str, Tensor]:
        return {"distill": self.distill * step.logit_distillation(self.temperature)} if step.task.old else {}


def _sees_only_new_classes(task: Task) -> bool:
    return bool(np.min(task.samples.labels) >= task.new.start)
