"""Wang et al., "Learning to Prompt for Continual Learning", CVPR 2022."""

from typing import Any, Self

import torch
from pydantic import NonNegativeFloat, PositiveInt, model_validator
from torch import Tensor, nn

from clt.api import (
    Encoding,
    KeyedPlugin,
    Learner,
    Prompted,
    Step,
    cosine_matrix,
    hookimpl,
    prompted_in,
    vit_of,
)


class PromptPool(Prompted):
    def __init__(self, vit: Any, pretrained: bool, pool: int, length: int, chosen: int) -> None:
        super().__init__(vit, pretrained)
        self.chosen = chosen
        self.prompts = nn.Parameter(torch.empty(pool, length, self.width).uniform_(-1, 1))
        self.keys = nn.Parameter(torch.empty(pool, self.width).uniform_(-1, 1))

    def nearest(self, queries: Tensor) -> tuple[Tensor, Tensor]:
        """The cosines of each image's nearest keys, and their rows. No other image has a say."""
        return cosine_matrix(queries, self.keys).topk(self.chosen)

    def prompted(self, tokens: Tensor) -> Encoding:
        prompts = self.prompts[self.nearest(self.query(tokens))[1]].flatten(1, 2)
        last, maps = self.through_blocks(torch.cat([prompts, tokens], dim=1), {})
        return Encoding(last[:, : prompts.shape[1]].mean(dim=1), maps)


class L2P(KeyedPlugin):
    """L2P: a frozen ViT picks prompts from a pool by their keys, and the head reads those prompts' tokens."""

    roles = (*KeyedPlugin.roles, "adapting")

    pool: PositiveInt = 10
    """M, the number of prompts."""
    length: PositiveInt = 5
    """The tokens in a prompt."""
    chosen: PositiveInt = 5
    """N, the prompts that each image gets."""
    pull: NonNegativeFloat = 0.1
    """The weight of drawing the chosen keys towards the query."""

    @model_validator(mode="after")
    def _can_choose(self) -> Self:
        if self.chosen > self.pool:
            raise ValueError(f"chosen is {self.chosen}, but the pool has only {self.pool} prompts")
        return self

    @hookimpl(tryfirst=True)
    def build_model(self, learner: Learner) -> None:
        sizes = self.pool, self.length, self.chosen
        learner.wrap_backbone(lambda inner: PromptPool(vit_of(inner, "l2p"), inner.pretrained, *sizes))

    @hookimpl
    def train_step(self, step: Step) -> dict[str, Tensor]:
        if (queries := self.queries(step)) is None:
            return {}
        cosines, _ = prompted_in(step.learner.backbones[step.stream.backbone]).nearest(queries)
        return {"pull": self.pull * (1 - cosines).sum(dim=1).mean()}
