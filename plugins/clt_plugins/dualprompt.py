"""Wang et al., "DualPrompt: Complementary Prompting for Rehearsal-free Continual Learning", ECCV 2022."""

from typing import Any

import torch
from pydantic import NonNegativeFloat, NonNegativeInt, PositiveInt
from torch import Tensor, nn

from clt.api import (
    Encoding,
    KeyedPlugin,
    Learner,
    Prompted,
    Step,
    cosine_matrix,
    hookimpl,
    masked_mean,
    prompted_in,
    vit_of,
)


class DualPrompts(Prompted):
    """The general prefix is for the first blocks, and a task's expert prefix for the next."""

    def __init__(self, vit: Any, pretrained: bool, general: int, expert: int, length: int) -> None:
        super().__init__(vit, pretrained)
        self.check_depth(general + expert)
        self.general = nn.Parameter(_uniform(general, 2, length, self.width))
        self.experts = nn.ParameterList([_uniform(expert, 2, length, self.width)])
        self.keys = nn.ParameterList([_uniform(1, self.width)])

    def add_expert(self) -> None:
        """It starts from the last task's, and the earlier ones stay as they are."""
        self.experts.requires_grad_(False).append(self.experts[-1].detach().clone())
        self.keys.requires_grad_(False).append(_uniform(1, self.width))

    def prompted(self, tokens: Tensor) -> Encoding:
        count = tokens.shape[0]
        if self.training:  # the task is known, so no query is needed
            experts = self.experts[-1].expand(count, -1, -1, -1, -1)
        else:
            tasks = cosine_matrix(self.query(tokens), torch.cat(list(self.keys))).argmax(dim=1)
            experts = torch.stack(list(self.experts))[tasks]
        prefixes = torch.cat([self.general.expand(count, -1, -1, -1, -1), experts], dim=1)
        last, maps = self.through_blocks(tokens, dict(enumerate(prefixes.unbind(1))))
        return Encoding(self.vit.forward_head(last), maps)


class DualPrompt(KeyedPlugin):
    """DualPrompt: a frozen ViT with a shared prefix, and one for each task that is picked by its key."""

    roles = (*KeyedPlugin.roles, "adapting")

    general_blocks: NonNegativeInt = 2
    """How many blocks, from the first, take the shared prefix."""
    expert_blocks: PositiveInt = 3
    """How many of the next blocks take the task's prefix."""
    length: PositiveInt = 5
    """The keys, and the values, in a prefix."""
    pull: NonNegativeFloat = 0.1
    """The weight of drawing the task's key towards its images' queries."""

    @hookimpl(tryfirst=True)
    def build_model(self, learner: Learner) -> None:
        sizes = self.general_blocks, self.expert_blocks, self.length
        learner.wrap_backbone(
            lambda inner: DualPrompts(vit_of(inner, "dualprompt"), inner.pretrained, *sizes)
        )

    @hookimpl
    def grow_model(self, learner: Learner) -> None:
        for backbone in learner.backbones.values():
            prompted_in(backbone).add_expert()

    @hookimpl
    def train_step(self, step: Step) -> dict[str, Tensor]:
        if (queries := self.queries(step)) is None:
            return {}
        key = prompted_in(step.learner.backbones[step.stream.backbone]).keys[-1]
        return {"pull": self.pull * masked_mean(1 - cosine_matrix(queries, key)[:, 0], ~step.batch.is_memory)}


def _uniform(*shape: int) -> Tensor:
    return torch.empty(shape).uniform_(-1, 1)
