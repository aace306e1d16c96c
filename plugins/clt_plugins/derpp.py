"""Buzzega et al., "Dark Experience for General Continual Learning", NeurIPS 2020."""

import numpy as np
import torch
from pydantic import NonNegativeFloat
from torch import Tensor
from torch.nn import functional as F

from clt.api import (
    Learner,
    Phase,
    Plugin,
    Samples,
    Step,
    Task,
    hookimpl,
    masked_mean,
    replay_in_halves,
    upload,
)

LOGITS, KNOWN, OWNERS = "derpp_logits", "derpp_known", "derpp_owners"
"""Each exemplar's stored logits; how many classes there were then; and its label and rank."""
SLOTS = "derpp_slots"
"""During a task: which row of those belongs to each sample, or -1 if none does."""


class DERPlusPlus(Plugin):
    """DER++: replays exemplars against their labels, and against the logits that they had when stored."""

    min_exemplars = 1
    first_task_options = ()

    alpha: NonNegativeFloat = 0.1
    """The weight of the exemplars' mean squared error from their stored logits."""
    beta: NonNegativeFloat = 0.5
    """The weight of the exemplars' cross-entropy, where the new images' is 1."""

    @hookimpl
    def before_task(self, task: Task, learner: Learner) -> None:
        if task.old:
            slots = {tuple(owner): row for row, owner in enumerate(learner.state[OWNERS].tolist())}
            owners = zip(task.samples.labels.tolist(), task.samples.ranks.tolist(), strict=True)
            learner.state[SLOTS] = torch.tensor([slots.get(owner, -1) for owner in owners])

    @hookimpl
    def plan_phases(self, task: Task, phases: list[Phase]) -> None:
        if task.old:
            replay_in_halves(phases[0])

    @hookimpl
    def classification_loss(self, step: Step) -> Tensor | None:
        if not step.can_drift:
            return None
        weights = _shares(~step.batch.is_memory) + self.beta * _shares(step.batch.is_memory)
        return step.over_labels(
            lambda labels: weights * F.cross_entropy(step.student.logits, labels, reduction="none")
        )

    @hookimpl
    def train_step(self, step: Step) -> dict[str, Tensor]:
        if not step.can_drift:
            return {}
        state, old = step.learner.state, len(step.task.old)
        slots = state[SLOTS][step.batch.rows]
        existed = torch.arange(old, device=slots.device) < state[KNOWN][slots, None]
        squares = existed * (step.student.logits[:, :old] - state[LOGITS][slots]).square()
        return {"logits": self.alpha * masked_mean(squares.sum(1) / existed.sum(1), slots >= 0)}

    @hookimpl
    def finish_task(self, task: Task, learner: Learner, exemplars: Samples) -> None:
        state, classes = learner.state, len(task.names)
        fresh = exemplars.keeping(np.isin(exemplars.labels, task.taught))
        _, logits = learner.head(task.features(learner, fresh))
        owners = upload(np.stack([fresh.labels, fresh.ranks], axis=1), logits)
        known = torch.full_like(owners[:, 0], classes)
        if task.old:
            stays = ~torch.isin(state[OWNERS][:, 0], owners[:, 0]) & (state[OWNERS][:, 1] < task.quota)
            logits = torch.cat([F.pad(state[LOGITS][stays], (0, len(task.new))), logits])
            owners, known = torch.cat([state[OWNERS][stays], owners]), torch.cat([state[KNOWN][stays], known])
            del state[SLOTS]
        state[LOGITS], state[OWNERS], state[KNOWN] = logits, owners, known


def _shares(mask: Tensor) -> Tensor:
    """Weights that turn a mean over the batch into a mean over the masked images."""
    return mask * len(mask) / mask.sum().clamp(min=1)
