"""Nie et al., "Bilateral Memory Consolidation for Continual Learning", CVPR 2023."""

import copy
from functools import partial
from typing import Literal

import numpy as np
import torch
from pydantic import Field, NonNegativeFloat, PositiveFloat
from torch import Tensor

from clt.api import (
    MAIN,
    Learner,
    Phase,
    Plugin,
    ResNet,
    Samples,
    Step,
    Stream,
    Task,
    UserError,
    cosine_distance,
    cycle,
    hookimpl,
)
from clt_plugins.bimeco.replacement import replace_modules

SHORT, LONG = "short", "long"


class BiMeCo(Plugin):
    """BiMeCo: a short-term and a long-term backbone under one head, on top of any other method."""

    roles = ("backbones",)

    momentum: float = Field(default=0.1, ge=0, le=1)
    """m in Eq. 3: how much of itself the long memory keeps after each task."""
    short_weight: PositiveFloat = 1.0
    """Lambda 1 in Eq. 6: the weight of the short memory's losses."""
    consolidation: NonNegativeFloat = 1.0
    """Lambda 2 in Eq. 6: the weight of the long memory's guidance."""
    predict: Literal["both", "long", "short"] = "both"
    """Which memory answers; `both` averages their logits."""
    separable: bool = True
    """Apply the module replacement of section 3.3, which needs a ResNet."""
    width: PositiveFloat = 1.0
    """Scales the channels inside the replaced blocks (Fig. 4f)."""
    normalise: bool = False
    """TRIAL"""

    @hookimpl
    def build_model(self, learner: Learner) -> None:
        backbone = learner.backbones[MAIN]
        if self.separable:
            if not isinstance(backbone, ResNet) or backbone.pretrained:
                raise UserError(
                    "BiMeCo's module replacement needs a ResNet without pretrained weights. "
                    "To keep this backbone as it is, set plugins.bimeco.separable to false."
                )
            replace_modules(backbone, self.width)
        backbone.keep_maps = True
        answering = [SHORT, LONG] if self.predict == "both" else [self.predict]
        learner.set_backbones({SHORT: backbone, LONG: copy.deepcopy(backbone)}, answering)

    @hookimpl
    def plan_phases(self, task: Task, phases: list[Phase]) -> None:
        # Task 0 has nothing to balance or to protect, so one memory trains and is then copied.
        phases[0].streams = [Stream(SHORT)]
        if task.old:
            balanced = partial(balanced_batches, len(task.new) / len(task.names))
            phases[0].streams = [
                Stream(SHORT, self.short_weight),
                Stream(LONG, sampler=balanced),
            ]

    @hookimpl
    def train_step(self, step: Step) -> dict[str, Tensor]:
        """Eq. 4 and 5 are the host method's losses on each stream. This adds Eq. 2."""
        if step.stream.backbone != SHORT or not (step.can_drift and self.consolidation):
            return {}
        distance = pooled_distance(step.student.maps, step.observe(LONG).maps, self.normalise)
        # The engine multiplies by the stream's weight, which Eq. 6 does not apply to this term.
        return {"consolidation": self.consolidation / step.stream.weight * distance}

    @hookimpl
    def after_task(self, task: Task, learner: Learner) -> None:
        """Eq. 3, for weights and BatchNorm statistics alike."""
        momentum = self.momentum if task.old else 0
        short = learner.backbones[SHORT].state_dict()
        for name, long in learner.backbones[LONG].state_dict().items():
            long.copy_(torch.lerp(short[name], long, momentum) if long.is_floating_point() else short[name])


def balanced_batches(
    new_share: float, samples: Samples, steps: int, batch_size: int, rng: np.random.Generator
) -> np.ndarray:
    """Line 5 of Algorithm 1: new images in proportion to their classes, and exemplars for the rest."""
    new, memory = np.flatnonzero(~samples.is_memory), np.flatnonzero(samples.is_memory)
    if not len(memory):
        return cycle(new, steps * batch_size, rng).reshape(steps, -1)
    count = min(batch_size - 1, max(1, round(batch_size * new_share)))
    parts = cycle(new, steps * count, rng), cycle(memory, steps * (batch_size - count), rng)
    return np.hstack([part.reshape(steps, -1) for part in parts])


def pool(maps: Tensor) -> Tensor:
    """Eq. 1: the means along the width, beside the means along the height."""
    maps = maps.permute(0, 2, 3, 1)  # as it lies in memory
    _, height, width, _ = maps.shape
    return torch.cat([maps.sum(dim=2).float() / width, maps.sum(dim=1).float() / height], dim=1)


def pooled_distance(student: list[Tensor], teacher: list[Tensor], normalise: bool) -> Tensor:
    """Eq. 2, with each module's squared norm divided by its length. Pooling is linear, so it is done once."""
    if normalise:
        pairs = zip(student, teacher, strict=True)
        return torch.stack(
            [2 * cosine_distance(pool(s).flatten(1), pool(t).flatten(1)) for s, t in pairs]
        ).mean()
    return torch.stack([pool(s - t).square().mean() for s, t in zip(student, teacher, strict=True)]).mean()
