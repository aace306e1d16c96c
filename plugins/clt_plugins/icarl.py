"""Rebuffi et al., "iCaRL: Incremental Classifier and Representation Learning", CVPR 2017."""

from typing import Literal

from torch import Tensor
from torch.nn import functional as F

from clt.api import NearestMeanPlugin, Step, hookimpl


class ICaRL(NearestMeanPlugin):
    """iCaRL: distils the old classes' outputs, and answers with the nearest mean of exemplars."""

    roles = ("head",)

    distill: Literal["softmax", "sigmoid"] = "softmax"
    """Over the old classes together as in PyCIL, or for each by itself as in the paper and FACIL."""

    @hookimpl
    def train_step(self, step: Step) -> dict[str, Tensor]:
        if not (old := len(step.task.old)):
            return {}
        if self.distill == "softmax":
            return {"distill": step.logit_distillation()}
        targets = step.teacher.logits.sigmoid()
        return {"distill": old * F.binary_cross_entropy_with_logits(step.student.logits[:, :old], targets)}
