"""Wu et al., "Large Scale Incremental Learning", CVPR 2019."""

import numpy as np
import torch
from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat
from torch import Tensor, nn

from clt.api import (
    DistillingPlugin,
    Learner,
    LinearHead,
    Part,
    Phase,
    Schedule,
    Step,
    Stream,
    Task,
    hookimpl,
)


class CorrectedHead(LinearHead):
    """Each task's logits z become alpha * z + beta. Only the latest task's pair can train."""

    per_class = (*LinearHead.per_class, ("old_alpha",), ("old_beta",))
    old_alpha: Tensor
    old_beta: Tensor

    def __init__(self, width: int) -> None:
        super().__init__(width)
        self.register_buffer("old_alpha", torch.empty(0))
        self.register_buffer("old_beta", torch.empty(0))
        self.alpha = nn.Parameter(torch.ones(1))
        self.beta = nn.Parameter(torch.zeros(1))

    @torch.no_grad()
    def grow(self, count: int) -> None:
        self.old_alpha, self.old_beta = self._corrections()
        self.alpha.fill_(1)
        self.beta.zero_()
        super().grow(count)

    def forward(self, features: Tensor) -> tuple[Tensor, Tensor]:
        scores, _ = super().forward(features)
        alpha, beta = self._corrections()
        return scores, alpha * scores + beta

    def _corrections(self) -> tuple[Tensor, Tensor]:
        new = len(self.new)
        return torch.cat([self.old_alpha, self.alpha.expand(new)]), torch.cat(
            [self.old_beta, self.beta.expand(new)]
        )


class BiC(DistillingPlugin):
    """BiC: distils old logits, then corrects the new classes' bias on a few held-out images."""

    roles = ("head",)
    min_exemplars = 2
    first_task_options = ("held_out",)
    not_online = "it holds images out of the stream for its correction"
    not_in_domains = "it corrects the bias towards new classes, and a domain brings none"

    held_out: float = Field(default=0.1, gt=0, le=0.5)
    """The share of each class's exemplars that is kept for the correction."""
    correction_epochs: NonNegativeInt = 200
    """Epochs in which alpha and beta alone train."""
    correction_lr: PositiveFloat = 0.1
    """Their learning rate, under SGD."""
    shift_decay: NonNegativeFloat = 0.05
    """The weight of beta squared in the correction's loss, as in the authors' code."""

    @hookimpl
    def build_model(self, learner: Learner) -> None:
        learner.head = CorrectedHead(learner.width)

    @hookimpl
    def plan_phases(self, task: Task, learner: Learner, phases: list[Phase]) -> None:
        head, main = learner.head, phases[0]
        assert isinstance(head, CorrectedHead)
        main.frozen += [head.alpha, head.beta]
        held = self.reserve_exemplars(task) >= 0
        main.keep = lambda _: ~held
        if not (task.old and task.new and held.any()):
            return

        def losses(step: Step) -> dict[str, Tensor]:
            return {
                "classification": step.cross_entropy(),
                "bic.shift": self.shift_decay * head.beta.square(),
            }

        schedule = Schedule(
            epochs=self.correction_epochs, lr=self.correction_lr, weight_decay=0, milestones=[]
        )
        streams = [
            Stream(backbone, 1 / len(learner.answering), losses=losses) for backbone in learner.answering
        ]
        trainable: list[Part] = [head.alpha, head.beta]
        phases.append(
            Phase("correction", schedule, streams, trainable, [], corrective=True, keep=lambda _: held)
        )

    @hookimpl
    def reserve_exemplars(self, task: Task) -> np.ndarray:
        """No task trains on these, or the correction would meet old images that are too easy.

        They are a random few of each new class. Their ranks are evenly spaced, so that they stay the same
        share of a memory that shrinks.
        """
        samples, rng = task.samples, task.seeds.generator("bic")
        reserved = np.full(len(samples), -1)
        for label in range(len(task.names)):
            rows = np.flatnonzero(samples.labels == label)
            kept = min(task.quota, len(rows)) if len(rows) > 1 else 0
            ranks = np.arange(0, kept, 1 / self.held_out).astype(int)
            if label in task.new:
                reserved[rng.choice(rows, len(ranks), replace=False)] = ranks
            else:
                rows = rows[np.isin(samples.ranks[rows], ranks)]
                reserved[rows] = samples.ranks[rows]
        return reserved
