"""Zhang et al., "SLCA: Slow Learner with Classifier Alignment for Continual Learning", ICCV 2023."""

from functools import partial
from typing import cast

from pydantic import NonNegativeInt, PositiveFloat, PositiveInt
from torch import Tensor, nn
from torch.nn import functional as F

from clt.api import (
    ClassStatistics,
    Learner,
    LinearHead,
    MaskingPlugin,
    Phase,
    Task,
    hookimpl,
    is_adapted,
    own_features,
    train_head,
)

WEIGHT, BIAS = "unaligned_weight", "unaligned_bias"


class SLCA(MaskingPlugin):
    """SLCA: the backbone learns slowly, and the head is aligned on draws from each class's Gaussian."""

    per_class = ("gaussian_*", WEIGHT, BIAS)
    not_online = "it reads the task's images again for their statistics"

    slow: PositiveFloat = 0.01
    """The backbone's learning rate, as a multiple of the head's. Adapters learn at the head's."""
    align_epochs: NonNegativeInt = 5
    """Epochs of classifier alignment."""
    align_lr: PositiveFloat = 0.01
    """Its first learning rate."""
    draws: PositiveInt = 256
    """Of each class, in each of those epochs."""
    temperature: PositiveFloat = 0.1
    """Tau: in alignment, the logits are divided by their length and by this."""

    @hookimpl
    def build_model(self, learner: Learner) -> None:
        learner.head = LinearHead(learner.width)

    @hookimpl
    def before_task(self, task: Task, learner: Learner) -> None:
        """New rows start as in the authors' code. Old ones go on as they were before alignment."""
        nn.init.trunc_normal_(learner.head.new, std=0.02)
        nn.init.zeros_(learner.head.get_parameter("new_bias"))
        if task.old:
            learner.head.old.data.copy_(learner.state[WEIGHT])
            learner.head.get_parameter("old_bias").data.copy_(learner.state[BIAS])

    @hookimpl
    def plan_phases(self, task: Task, learner: Learner, phases: list[Phase]) -> None:
        super().plan_phases(task, learner, phases)
        if not is_adapted(learner.networks):
            phases[0].lr_factors.append((learner.networks, self.slow))

    @hookimpl
    def after_task(self, task: Task, learner: Learner) -> None:
        head, statistics = cast(LinearHead, learner.head), ClassStatistics(learner)
        statistics.add(task, *own_features(task, learner))
        learner.state[WEIGHT], learner.state[BIAS] = head.weight, head.bias
        if task.old:
            adjust = partial(normalised_logits, tasks=statistics.tasks, temperature=self.temperature)
            train_head(
                learner, statistics.sampler(task, self.draws), self.align_epochs, self.align_lr, adjust
            )


def normalised_logits(logits: Tensor, tasks: Tensor, temperature: float) -> Tensor:
    """The length is the mean of each task's own, as in the authors' code."""
    members = F.one_hot(tasks.unique(return_inverse=True)[1]).to(logits.dtype)
    lengths = (logits.square() @ members + 1e-14).sqrt()
    return logits / (temperature * lengths.mean(dim=1, keepdim=True))
