"""Small additions that stack on any method."""

from typing import Literal

import numpy as np
from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat

from clt.api import (
    Augmenter,
    Batch,
    Learner,
    NearestMeanPlugin,
    Phase,
    Plugin,
    Seeds,
    Task,
    balanced_finetuning,
    hookimpl,
)


class NearestMean(NearestMeanPlugin):
    """Nearest mean: answers with the class whose exemplars' mean is nearest."""

    replaces = ("classify",)


class BalancedFinetune(Plugin):
    """Balanced fine-tuning: after each later task, the class weights alone train on the exemplars."""

    min_exemplars = 1
    first_task_options = ()

    epochs: NonNegativeInt = 20
    """Passes over the exemplars."""
    lr: PositiveFloat = 0.01
    """The first learning rate, which decays along a cosine."""

    @hookimpl
    def plan_phases(self, task: Task, learner: Learner, phases: list[Phase]) -> None:
        if task.old:
            phases.append(balanced_finetuning("balancing", learner, phases[0], self.epochs, self.lr))


class StrongAugment(Plugin):
    """Strong augmentation: AutoAugment or RandAugment, and then Cutout, after the recipe's augmenters."""

    first_task_options = ("policy", "cutout")

    policy: Literal["autoaugment", "randaugment"] = "autoaugment"
    """Where each image's two operations come from."""
    cutout: bool = True
    """Grey out a square of half the side."""

    @hookimpl
    def plan_phases(self, phases: list[Phase]) -> None:
        added: list[Augmenter] = [self.policy, "cutout"] if self.cutout else [self.policy]
        phases[0].augmenters += [name for name in added if name not in phases[0].augmenters]


class Mixing(Plugin):
    """Mixing: CutMix or MixUp, by a coin's toss, between a batch's images, exemplars included."""

    roles = ("mixing",)

    mixup: NonNegativeFloat = 0.8
    """MixUp's Beta parameter; 0 turns it off."""
    cutmix: NonNegativeFloat = 1.0
    """CutMix's Beta parameter; 0 turns it off."""
    probability: float = Field(default=0.5, ge=0, le=1)
    """The share of images that are mixed."""
    first_task: bool = True
    """Mix in task 0 too. If not, task 0 can be shared with runs that do not mix."""

    @property
    def first_task_options(self) -> tuple[str, ...]:  # type: ignore[override]
        return ("mixup", "cutmix", "probability") if self.first_task else ()

    @hookimpl
    def augment(self, task: Task, batch: Batch, seeds: Seeds) -> None:
        if task.old or self.first_task:
            rng = seeds.generator("mixing")
            rows = np.flatnonzero(rng.random(len(batch.labels)) < self.probability)
            batch.mix(rows, rng, self.mixup, self.cutmix)
