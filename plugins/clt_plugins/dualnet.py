"""Pham et al., "DualNet: Continual Learning, Fast and Slow", NeurIPS 2021."""

import numpy as np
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
    Step,
    Stream,
    Task,
    UserError,
    conv_bn,
    cycle,
    hookimpl,
    masked_mean,
    replay_in_halves,
    stage_ends,
)

PROJECTOR = "dualnet_projector"
OFF_DIAGONAL = 2e-3
TWINS = 32
TEMPERATURE = 2


class FastAndSlow(Backbone):
    """A shallow fast network, whose map after each stage is multiplied by the slow ResNet's."""

    def __init__(self, slow: ResNet) -> None:
        super().__init__()
        self.slow, self.width = slow, slow.width
        slow.keep_maps = True
        widths = [_width_of(stage[-1]) for stage in slow.stages()]
        self.fast = nn.ModuleList(
            nn.Sequential(*conv_bn(inputs, outputs, 3), nn.ReLU(inplace=True))
            for inputs, outputs in zip([3, *widths], widths, strict=False)
        )

    def forward(self, images: Tensor) -> Encoding:
        """The maps are the slow network's."""
        x, maps = images, self.slow(images).maps
        for block, at in zip(self.fast, stage_ends(maps), strict=True):
            x = F.max_pool2d(block(x), -(-x.shape[-1] // maps[at].shape[-1]), ceil_mode=True) * maps[at]
        return Encoding(x.mean(dim=(2, 3)), maps)


class DualNet(Plugin):
    """DualNet: a slow network that also learns without labels, and a fast one that adapts its maps."""

    roles = ("head",)
    first_task_options = ("self_supervision",)

    self_supervision: NonNegativeFloat = 0.003
    """The weight of the Barlow Twins loss: about the slow learner's share of the authors' step sizes."""
    distill: NonNegativeFloat = 10.0
    """The weight of the exemplars' divergence from the last task's outputs, divided by their number."""

    @hookimpl(tryfirst=True)
    def build_model(self, learner: Learner) -> None:
        ((name, slow),) = learner.backbones.items()
        if not isinstance(slow, ResNet):
            raise UserError("DualNet's slow learner is a ResNet, and this recipe's backbone is none.")
        learner.set_backbones({name: FastAndSlow(slow)}, [name])
        width, hidden = slow.width, slow.width // 2
        learner.parts[PROJECTOR] = nn.Sequential(
            nn.Linear(width, hidden, bias=False),
            nn.BatchNorm1d(hidden),
            nn.ReLU(),
            nn.Linear(hidden, width, bias=False),
        )

    @hookimpl(trylast=True)
    def plan_phases(self, task: Task, phases: list[Phase]) -> None:
        def losses(step: Step) -> dict[str, Tensor]:
            projected = step.learner.parts[PROJECTOR](step.student.maps[-1].float().mean(dim=(2, 3)))
            return {"dualnet.barlow_twins": self.self_supervision * barlow_twins(*projected.chunk(2))}

        main = phases[0]
        if task.old:
            replay_in_halves(main)
        for backbone in [each.backbone for each in main.streams if not each.losses and self.self_supervision]:
            main.streams.append(
                Stream(backbone, 1, _twice, losses, ["crop", "flip", "jitter"], purpose="twins")
            )

    @hookimpl
    def train_step(self, step: Step) -> dict[str, Tensor]:
        if not (old := len(step.task.old)):
            return {}
        ours, theirs = (
            F.log_softmax(each.logits[:, :old] / TEMPERATURE, 1) for each in (step.student, step.teacher)
        )
        divergence = F.kl_div(ours, theirs, reduction="none", log_target=True).mean(1)
        return {"distill": self.distill * masked_mean(divergence, step.batch.is_memory)}


def barlow_twins(first: Tensor, second: Tensor) -> Tensor:
    """Zbontar et al. (2021): draws the two views' cross-correlation towards the identity."""
    first, second = (
        (each - each.mean(0)) / (each.var(0, correction=0) + 1e-5).sqrt() for each in (first, second)
    )
    correlation = first.T @ second / len(first)
    diagonal = correlation.diagonal()
    return (1 - diagonal).square().sum() + OFF_DIAGONAL * (
        correlation.square().sum() - diagonal.square().sum()
    )


def _width_of(block: nn.Module) -> int:
    return [each for each in block.modules() if isinstance(each, nn.Conv2d)][-1].out_channels


def _twice(samples: Samples, steps: int, batch_size: int, rng: np.random.Generator) -> np.ndarray:
    """Exemplars, or any images in task 0, each twice, so that the augmenters make two views of it."""
    rows, count = np.flatnonzero(samples.is_memory | ~samples.is_memory.any()), min(TWINS, batch_size)
    return np.tile(cycle(rows, steps * count, rng).reshape(steps, count), 2)
