"""Margin-based Data Augmentation (Eq. 2 of the LongShortTerm paper)."""

from collections.abc import Callable

import numpy as np
import torch
from pydantic import Field, NonNegativeFloat
from torch import Tensor

from clt.api import AUGMENTERS, Augmenter, Batch, Phase, Plugin, Seeds, hookimpl, upload


class MDA(Plugin):
    """MDA: augments each exemplar as heavily as it can while the model still knows it by a margin."""

    roles = ("mixing",)
    first_task_options = ("augmenters", "mixup", "cutmix")

    margin: float = Field(default=0.2, ge=-1, le=1)
    """At 1 exemplars are not augmented, and at -1 they get every augmenter."""
    mix: bool = True
    """Whether exemplars take part in CutMix and MixUp. New images always do."""
    augmenters: list[Augmenter] = ["randaugment", "jitter", "erase"]
    """With the recipe's `data.augment`, these make the pool. New images get all of it."""
    mixup: NonNegativeFloat = 0.8
    """MixUp's Beta parameter; 0 turns it off."""
    cutmix: NonNegativeFloat = 1.0
    """CutMix's Beta parameter; 0 turns it off."""

    @hookimpl(trylast=True)
    def plan_phases(self, phases: list[Phase]) -> None:
        for phase in phases:
            phase.augment_memory = phase.corrective  # section 4.2: fine-tuning gets all augmentation

    @hookimpl
    def augment(
        self,
        batch: Batch,
        memory_rows: np.ndarray,
        phase: Phase,
        seeds: Seeds,
        cosines: Callable[[Tensor], Tensor],
    ) -> dict[str, Tensor]:
        rows = np.arange(len(batch.images))
        gated = rows[:0] if phase.augment_memory else memory_rows
        logged = {}
        if len(free := np.setdiff1d(rows, gated)):
            picked = upload(free, batch.images)
            batch.images[picked] = chain(batch.images[picked], self.augmenters, seeds.at("mda", "new"))[-1]
        if len(gated) and self.margin < 1:
            pool = list(dict.fromkeys([*phase.augmenters, *self.augmenters]))
            picked, seeds_here = upload(gated, batch.images), seeds.at("mda", "memory")
            shuffled = [pool[index] for index in seeds_here.generator("order").permutation(len(pool))]
            stages = torch.stack(chain(batch.images[picked], shuffled, seeds_here), dim=1)
            chosen = self._choose(stages, batch.labels[picked], cosines)
            batch.images[picked] = stages[torch.arange(len(gated), device=chosen.device), chosen]
            logged["augmented"] = chosen.float().mean() / max(1, len(pool))
        if self.mix or not phase.corrective:
            mixed = rows if self.mix else np.setdiff1d(rows, memory_rows)
            batch.mix(mixed, seeds.at("mda").generator("mix"), self.mixup, self.cutmix)
        return logged

    def _choose(self, stages: Tensor, labels: Tensor, cosines: Callable[[Tensor], Tensor]) -> Tensor:
        count, depth = stages.shape[:2]
        if self.margin == -1:
            return torch.full_like(labels, depth - 1)
        return hardest_within_margin(
            cosines(stages.flatten(0, 1)).view(count, depth, -1), labels, self.margin
        )


def chain(images: Tensor, augmenters: list[Augmenter], seeds: Seeds) -> list[Tensor]:
    """The images, and what each augmenter makes of the one before's result."""
    stages = [images]
    for name in augmenters:
        stages.append(AUGMENTERS[name](stages[-1], seeds.generator(name)))
    return stages


def hardest_within_margin(cosines: Tensor, labels: Tensor, margin: float) -> Tensor:
    """Eq. 2, for cosines of images x stages x classes. Where no stage meets the margin: 0, the raw image."""
    index = labels.view(-1, 1, 1).expand(-1, cosines.shape[1], 1)
    own = cosines.gather(2, index).squeeze(2)
    rival = cosines.scatter(2, index, -torch.inf).amax(dim=2)
    feasible = own >= rival + margin
    return own.masked_fill(~feasible, torch.inf).argmin(dim=1) * feasible.any(dim=1)
