"""Nie et al., "Bilateral Memory Consolidation for Continual Learning", CVPR 2023."""

from functools import partial
from typing import Literal

import torch
from pydantic import Field, NonNegativeFloat, PositiveFloat
from torch import Tensor

from clt.api import (
    Learner,
    Phase,
    Plugin,
    ResNet,
    Step,
    Stream,
    Task,
    UserError,
    flat_weights,
    hookimpl,
    importance_phase,
    memory_batches,
    soft_distillation,
    twin_of,
)
from clt_plugins.bimeco.guidance import map_distance, weight_distance
from clt_plugins.bimeco.replacement import replace_modules

SHORT, LONG = "short", "long"
IMPORTANCE = "bimeco_importance"
NARROWEST_REPLACED = 512


class BiMeCo(Plugin):
    """BiMeCo: a short-term and a long-term backbone under one head, on top of any other method."""

    roles = ("backbones",)
    first_task_options = ()

    momentum: float = Field(default=0.1, ge=0, le=1)
    """m in Eq. 3: how much of itself the long memory keeps after each task."""
    short_weight: PositiveFloat = 0.3
    """Lambda 1 in Eq. 6: the weight of the short memory's losses beside the long one's."""
    consolidation: NonNegativeFloat = 10.0
    """Lambda 2 in Eq. 6: the weight of the long memory's guidance."""
    whole_head: bool = True
    """Train the old classes' weights even if the host freezes them, as Eq. 6 does."""
    blend: Literal["before_next_task", "after_task"] = "before_next_task"
    """When Eq. 3 applies. With `after_task` the blend is what answers, and is the next teacher."""
    normalise: bool = False
    """Take Eq. 2 between unit vectors. Otherwise it is a mean squared error."""
    predict: Literal["both", "long", "short"] = "long"
    """Which memory answers; `both` averages their logits."""
    separable: bool | None = None
    """Apply the module replacement of section 3.3. By default, to untrained ResNets like the paper's."""
    width: PositiveFloat = 1.0
    """Scales the channels inside the replaced blocks (Fig. 4f)."""
    memories: Literal["both", "long", "short"] = "both"
    """Build only one memory (Table 3)."""
    long_data: Literal["balanced", "old", "all", "none"] = "balanced"
    """What the long memory trains on (Table 3). With `none` only Eq. 3 changes it (Table 2a)."""
    guidance: Literal["maps", "outputs", "l2", "importance"] = "maps"
    """What the short memory is drawn towards (Fig. 4a)."""
    pooling: bool = True
    """Apply Eq. 1 to the maps (Table 4)."""
    stop_gradient: bool = True
    """Keep the gradient of Eq. 2 from the long memory (Table 4)."""

    @hookimpl(trylast=True)  # the twin is a copy of what the other plugins have made
    def build_model(self, learner: Learner) -> None:
        (backbone,) = learner.backbones.values()
        is_the_papers = (
            isinstance(backbone, ResNet) and not backbone.pretrained and backbone.width >= NARROWEST_REPLACED
        )
        if is_the_papers if self.separable is None else self.separable:
            if not isinstance(backbone, ResNet) or backbone.pretrained:
                raise UserError(
                    "BiMeCo's module replacement needs a ResNet without pretrained weights. "
                    "To keep this backbone as it is, set plugins.bimeco.separable to false."
                )
            replace_modules(backbone, self.width)
        if (self.memories, self.long_data) == (LONG, "none"):
            raise UserError("BiMeCo has nothing to train with `memories: long` and `long_data: none`.")
        if self.memories != "both":
            learner.set_backbones({self.memories: backbone}, [self.memories])
            return
        backbone.keep_maps |= self.guidance == "maps" and self.consolidation > 0
        answering = [SHORT, LONG] if self.predict == "both" else [self.predict]
        learner.set_backbones({SHORT: backbone, LONG: twin_of(backbone)}, answering)
        if self.guidance == "importance":
            learner.state[IMPORTANCE] = torch.zeros_like(flat_weights(backbone))

    @hookimpl(trylast=True)
    def grow_model(self, learner: Learner) -> None:
        state = learner.state
        if IMPORTANCE in state and len(state[IMPORTANCE]) != len(flat_weights(learner.backbones[LONG])):
            raise UserError("BiMeCo's `guidance: importance` needs a backbone that no other plugin grows.")

    @hookimpl(trylast=True)  # so that other plugins imprint from the models that answered
    def before_task(self, task: Task, learner: Learner) -> None:
        if task.old and (self.memories, self.blend) == ("both", "before_next_task"):
            blend(learner, self.momentum)

    @hookimpl(tryfirst=True)  # so that other plugins see both streams
    def plan_phases(self, task: Task, learner: Learner, phases: list[Phase]) -> None:
        main = phases[0]
        if task.old:
            new_share = task.taught_share if self.long_data == "balanced" else 0
            sampler = None if self.long_data == "all" else partial(memory_batches, new_share)
            trained = [name for name in learner.backbones if (name, self.long_data) != (LONG, "none")]
            short_weight = self.short_weight if LONG in trained else 1.0
            streams = {SHORT: Stream(SHORT, short_weight), LONG: Stream(LONG, sampler=sampler)}
            main.streams = [streams[name] for name in trained]
            # Hosts freeze these because new images outnumber old ones, which they do not in the long batch.
            if self.whole_head and LONG in trained and sampler and task.samples.is_memory.any():
                main.thawed.append(learner.head.old)
        else:
            # Task 0 has nothing to balance or to protect, so one memory trains and is then copied.
            main.streams = main.streams[:1]
        if self.guidance == "importance" and self.memories == "both":
            phases.append(importance_phase(IMPORTANCE, task, learner, LONG, main))

    @hookimpl
    def train_step(self, step: Step) -> dict[str, Tensor]:
        """Eq. 4 and 5 are the host method's losses on each stream. This adds Eq. 2."""
        if (step.stream.name, self.memories) != (SHORT, "both") or not (
            step.can_drift and self.consolidation
        ):
            return {}
        # The engine multiplies by the stream's weight, which Eq. 6 does not apply to this term.
        return {"consolidation": self.consolidation / step.stream.weight * self._distance(step)}

    @hookimpl
    def after_task(self, task: Task, learner: Learner) -> None:
        if self.memories != "both":
            return
        if not task.old or self.blend == "after_task":
            blend(learner, self.momentum if task.old else 0)
        if self.guidance == "importance":
            learner.state[IMPORTANCE].zero_()

    def _distance(self, step: Step) -> Tensor:
        if self.guidance in ("l2", "importance"):
            importance = step.learner.state[IMPORTANCE] if self.guidance == "importance" else None
            return weight_distance(step.learner.backbones[SHORT], step.learner.backbones[LONG], importance)
        long = step.observe(LONG, gradients=not self.stop_gradient)
        if self.guidance == "outputs":
            return soft_distillation(step.student.logits, long.logits)
        return map_distance(step.student.maps, long.maps, self.pooling, self.normalise)


def blend(learner: Learner, momentum: float) -> None:
    """Eq. 3, for weights and BatchNorm statistics alike."""
    short = learner.backbones[SHORT].state_dict()
    for name, long in learner.backbones[LONG].state_dict().items():
        long.copy_(torch.lerp(short[name], long, momentum) if long.is_floating_point() else short[name])
