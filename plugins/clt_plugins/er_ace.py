"""Caccia et al., "New Insights on Reducing Abrupt Representation Change in Online CL", ICLR 2022."""

import torch
from torch import Tensor
from torch.nn import functional as F

from clt.api import Batch, Phase, Plugin, Step, Task, hookimpl, masked_mean, replay_in_halves


class ERACE(Plugin):
    """ER-ACE: replay in which new images do not push down the old classes that their batch lacks."""

    roles = ("head",)
    min_exemplars = 1
    first_task_options = ()

    @hookimpl
    def plan_phases(self, task: Task, phases: list[Phase]) -> None:
        if task.old:
            replay_in_halves(phases[0])

    @hookimpl
    def classification_loss(self, step: Step) -> Tensor | None:
        if not step.can_drift:
            return None
        batch, logits = step.batch, step.student.logits
        classes, is_new = torch.arange(logits.shape[1], device=logits.device), ~batch.is_memory[:, None]
        is_own = (batch.labels[:, None] == classes) | (batch.partner_labels[:, None] == classes)
        absent = (classes < len(step.task.old)) & ~(is_own & is_new).any(dim=0)
        asymmetric = _each_cross_entropy(logits.masked_fill(is_new & absent, -torch.inf), batch)
        plain = _each_cross_entropy(logits, batch)
        # A reservoir holds current images too, without which new classes never beat old ones.
        # Offline there are none among the exemplars, so the new images stand in for their share.
        share = 0 if step.task.online else step.task.taught_share
        replayed = torch.lerp(
            masked_mean(plain, batch.is_memory), masked_mean(plain, ~batch.is_memory), share
        )
        return masked_mean(asymmetric, ~batch.is_memory) + replayed


def _each_cross_entropy(logits: Tensor, batch: Batch) -> Tensor:
    partner, own = (
        F.cross_entropy(logits, y, reduction="none") for y in (batch.partner_labels, batch.labels)
    )
    return torch.lerp(partner, own, batch.own_share)
