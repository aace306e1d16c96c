"""Liu et al., "Adaptive Aggregation Networks for Class-Incremental Learning", CVPR 2021."""

import copy
from typing import Any

import numpy as np
import torch
from pydantic import NonNegativeFloat
from torch import Tensor, nn
from torch.nn import functional as F

from clt.api import (
    Backbone,
    Encoding,
    Learner,
    Phase,
    Plugin,
    ResNet,
    Samples,
    Schedule,
    Step,
    Stream,
    Task,
    UserError,
    hookimpl,
)


class ScaledConv(nn.Module):
    """A fixed kernel, times one learned scale for each pair of channels."""

    kernel: Tensor

    def __init__(self, conv: nn.Conv2d) -> None:
        super().__init__()
        self.register_buffer("kernel", conv.weight.detach().clone())
        self.scales = nn.Parameter(torch.ones(*conv.weight.shape[:2], 1, 1))
        self.geometry: tuple[Any, ...] = conv.stride, conv.padding, conv.dilation, conv.groups

    def forward(self, x: Tensor) -> Tensor:
        return F.conv2d(x, self.kernel * self.scales, None, *self.geometry)


class Aggregated(Backbone):
    """A free and a stable copy of a ResNet. After each stage, both go on from a blend of their outputs."""

    def __init__(self, resnet: ResNet) -> None:
        super().__init__()
        self.width, self.keep_maps = resnet.width, resnet.keep_maps
        self.free, self.stable = resnet, copy.deepcopy(resnet)
        for parent in list(self.stable.modules()):
            for name, child in parent.named_children():
                if isinstance(child, nn.Conv2d) and child.bias is None:
                    setattr(parent, name, ScaledConv(child))
        self.stable_shares = nn.Parameter(torch.full((len(resnet.stages()),), 0.5))

    def forward(self, images: Tensor) -> Encoding:
        free, stable = self.free.stem(images), self.stable.stem(images)
        maps = []
        for index, stages in enumerate(zip(self.free.stages(), self.stable.stages(), strict=True)):
            for free_block, stable_block in zip(*stages, strict=True):
                free, stable = free_block(free), stable_block(stable)
                maps.append(free)
            maps[-1] = free = stable = free + self.stable_shares[index] * (stable - free)
        return Encoding(free.mean(dim=(2, 3)), maps if self.keep_maps else [])


class AANet(Plugin):
    """AANet: after task 0, a free and a stable copy of each stage, blended by learned weights."""

    roles = ("growth",)
    first_task_options = ()
    not_online = "it trains its aggregation weights between epochs"

    aggregation_lr: NonNegativeFloat = 1e-3
    """The learning rate of the blending weights. At 0 they stay at one half."""

    @hookimpl
    def grow_model(self, learner: Learner, task_index: int) -> None:
        if task_index > 1:
            return
        resnets = {name: each for name, each in learner.backbones.items() if isinstance(each, ResNet)}
        if not resnets:
            raise UserError("AANet blends the stages of a ResNet, and this recipe's backbone is none.")
        learner.set_backbones({name: Aggregated(each) for name, each in resnets.items()}, learner.answering)

    @hookimpl
    def plan_phases(self, task: Task, learner: Learner, phases: list[Phase]) -> None:
        shares = {
            name: each.stable_shares
            for name, each in learner.backbones.items()
            if isinstance(each, Aggregated)
        }
        main = phases[0]
        main.frozen += shares.values()
        if not (shares and task.quota and self.aggregation_lr):
            return

        def balanced(samples: Samples) -> np.ndarray:
            own = task.seeds.generator("aanet").permutation(np.flatnonzero(~samples.is_memory))
            return samples.is_memory | np.isin(np.arange(len(samples)), own[: task.quota * len(task.taught)])

        def losses(step: Step) -> dict[str, Tensor]:
            return {"classification": step.cross_entropy()}

        schedule = Schedule(
            epochs=1,
            batch_size=main.schedule.batch_size,
            lr=self.aggregation_lr,
            weight_decay=0,
            milestones=[],
        )
        streams = [Stream(name, losses=losses) for name in shares]
        main.interlude = Phase(
            "aggregation", schedule, streams, [*shares.values()], main.augmenters, keep=balanced
        )
