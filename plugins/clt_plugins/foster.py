"""Wang et al., "FOSTER: Feature Boosting and Compression for Class-Incremental Learning", ECCV 2022.

The learner's own model is first the booster, beside the teacher. Then it goes back to the teacher's weights,
and learns from that pair.
"""

import copy
from dataclasses import replace

import numpy as np
import torch
from pydantic import Field, NonNegativeFloat, PositiveFloat
from torch import Tensor, nn
from torch.nn import functional as F

from clt.api import Learner, Part, Phase, Plugin, Step, Stream, Task, hookimpl, soft_distillation, upload

BOTH, EARLIER, BOOSTER = "foster_both", "foster_earlier", "foster_booster"
COUNTS, IS_COMPRESSING = "foster_counts", "foster_is_compressing"
COMPRESSION = "compression"


class Foster(Plugin):
    """FOSTER: a second network learns what the frozen one misses, and then one learns from the pair."""

    roles = ("head", "growth", "backbones")
    min_exemplars = 1
    first_task_options = ()
    not_online = "it compresses its two networks in further passes"

    boosting_beta: float = Field(default=0.94, ge=0, lt=1)
    """Beta of the effective numbers that align the pair's logits."""
    compression_beta: float = Field(default=0.97, ge=0, lt=1)
    """Beta of those that weigh the classes in compression."""
    distill: NonNegativeFloat = 1.0
    """The weight of distilling the old logits while boosting."""
    temperature: PositiveFloat = 2.0
    """Of both distillations."""
    compression: PositiveFloat = 0.75
    """The epochs of compression, as a multiple of those of boosting."""

    @hookimpl
    def before_task(self, task: Task, learner: Learner) -> None:
        if not task.old:
            return
        own, old = nn.ModuleList([learner.networks, learner.head]), len(task.old)
        both = nn.Linear(2 * learner.width, len(task.names)).to(learner.mean.device)
        both.weight.data[:old, : learner.width] = learner.head.old
        both.bias.data[:old] = learner.head.get_parameter("old_bias")
        learner.parts.update(
            {BOTH: both, EARLIER: copy.deepcopy(own), BOOSTER: copy.deepcopy(learner.networks)}
        )
        learner.state[COUNTS] = upload(np.bincount(task.samples.labels).astype(float), learner.mean)

    @hookimpl
    def plan_phases(self, task: Task, learner: Learner, phases: list[Phase]) -> None:
        if task.old:
            main, (name,) = phases[0], learner.backbones
            schedule = main.schedule.with_changes(epochs=round(self.compression * main.schedule.epochs))
            own: list[Part] = [learner.networks, learner.head]
            streams = [Stream(name, losses=self._compress)]
            phases.insert(
                1, replace(main, name=COMPRESSION, schedule=schedule, streams=streams, trainable=[*own])
            )
            main.trainable = [*own, learner.parts[BOTH]]

    @hookimpl
    def train_step(self, step: Step) -> dict[str, Tensor]:
        """Feature enhancement is the engine's cross-entropy, on the booster's own head."""
        if COUNTS not in step.learner.state:
            return {}
        logits = step.learner.parts[BOTH](torch.cat([step.teacher.features, step.student.features], dim=1))
        weights = class_weights(step.learner.state[COUNTS], self.boosting_beta)
        kept = soft_distillation(logits[:, : len(step.task.old)], step.teacher.logits, self.temperature)
        return {"aligned": step.cross_entropy(logits / weights), "distill": self.distill * kept}

    @hookimpl
    def before_epoch(self, phase: Phase, learner: Learner) -> None:
        if phase.name == COMPRESSION and IS_COMPRESSING not in learner.state:
            learner.parts[BOOSTER].load_state_dict(learner.networks.state_dict())
            nn.ModuleList([learner.networks, learner.head]).load_state_dict(
                learner.parts[EARLIER].state_dict()
            )
            learner.state[IS_COMPRESSING] = torch.ones(())

    @hookimpl
    def after_task(self, learner: Learner) -> None:
        for name in {BOTH, EARLIER, BOOSTER} & set(learner.parts):
            del learner.parts[name]
        for name in (name for name in (COUNTS, IS_COMPRESSING) if name in learner.state):
            del learner.state[name]

    def _compress(self, step: Step) -> dict[str, Tensor]:
        learner = step.learner
        with torch.no_grad():
            boosted = learner.parts[BOOSTER].get_submodule(step.stream.backbone)(
                learner.normalised(step.batch.images)
            )
            logits = learner.parts[BOTH](torch.cat([step.teacher.features, boosted.features], dim=1))
            weights = class_weights(learner.state[COUNTS], self.compression_beta)
            targets = F.normalize((logits / self.temperature).softmax(dim=1) * weights, p=1)
        return {"distill": F.cross_entropy(step.student.logits / self.temperature, targets)}


def class_weights(counts: Tensor, beta: float) -> Tensor:
    """The inverse effective numbers (Cui et al., 2019), with a mean of 1."""
    weights = 1 / (1 - beta**counts)
    return weights / weights.mean()
