"""Li and Hoiem, "Learning without Forgetting", ECCV 2016."""

from pydantic import NonNegativeFloat, PositiveFloat
from torch import Tensor

from clt.api import MaskingPlugin, Step, hookimpl


class LwF(MaskingPlugin):
    """LwF: distils the old classes' logits. Without a memory, only the new ones meet the labels."""

    first_task_options = ()

    distill: NonNegativeFloat = 1.0
    """The weight of distillation."""
    temperature: PositiveFloat = 2.0
    """Softens both models' logits."""

    @hookimpl
    def train_step(self, step: Step) -> dict[str, Tensor]:
        return {"distill": self.distill * step.logit_distillation(self.temperature)} if step.task.old else {}
