"""Training on new classes alone, without pushing the old ones' logits down."""

from typing import ClassVar

import numpy as np
import torch
from torch import Tensor

from clt.core.phase import Phase
from clt.core.plugin import Plugin, hookimpl
from clt.core.step import Step
from clt.core.task import Task
from clt.models.learner import Learner


class MaskingPlugin(Plugin):
    """If a task has only new classes, the old logits stay out of the loss, and the old weights frozen."""

    roles: ClassVar[tuple[str, ...]] = ("head",)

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


def _sees_only_new_classes(task: Task) -> bool:
    return bool(np.min(task.samples.labels) >= task.new.start)
