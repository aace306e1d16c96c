"""Prompts and prefixes on timm's own ViT blocks."""

from collections.abc import Mapping
from typing import Any, ClassVar

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from clt.core.plugin import hookimpl
from clt.core.step import Step
from clt.core.task import Task
from clt.core.toolkit.masking import MaskingPlugin
from clt.errors import UserError
from clt.models.backbone import Backbone, Encoding
from clt.models.learner import Learner

QUERIES = "prompt_queries"


class Prompted(Backbone):
    """A frozen ViT. A subclass's `prompted` chooses prompts, and passes them to `through_blocks`."""

    def __init__(self, vit: Any, pretrained: bool) -> None:
        super().__init__()
        self.vit, self.width, self.pretrained = vit.requires_grad_(False), vit.embed_dim, pretrained
        self.only_queries = False
        """Makes it the frozen model, with no prompts."""
        for block in vit.blocks:
            block.attn = _PrefixedAttention(block.attn)

    def extra_repr(self) -> str:
        return f"only_queries={self.only_queries}"  # cached features are known by the weights and by this

    def forward(self, images: Tensor) -> Encoding:
        vit = self.vit
        tokens = vit.norm_pre(vit._pos_embed(vit.patch_embed(images)))
        return Encoding(self.query(tokens), []) if self.only_queries else self.prompted(tokens)

    def check_depth(self, blocks: int) -> None:
        if blocks > len(self.vit.blocks):
            raise UserError(f"{blocks} blocks are to take prompts, but the ViT has {len(self.vit.blocks)}.")

    def prompted(self, tokens: Tensor) -> Encoding:
        raise NotImplementedError

    def query(self, tokens: Tensor) -> Tensor:
        """The frozen model's features."""
        return self.vit.forward_head(self.vit.norm(self.vit.blocks(tokens))).float()

    def through_blocks(self, tokens: Tensor, prefixes: Mapping[int, Tensor]) -> tuple[Tensor, list[Tensor]]:
        """The last tokens, normalised, and the maps. Each block's prefix: N x (key, value) x L x width."""
        maps, (rows, columns) = [], self.vit.patch_embed.grid_size
        for index, block in enumerate(self.vit.blocks):
            block.attn.qkv.prefix = prefixes.get(index)
            tokens = block(tokens)
            block.attn.qkv.prefix = None
            if self.keep_maps:
                maps.append(tokens[:, -rows * columns :].mT.unflatten(2, (rows, columns)))
        return self.vit.norm(tokens), maps


class KeyedPlugin(MaskingPlugin):
    """For prompts that are found by keys. A training image's query is computed once, from its test view."""

    roles: ClassVar[tuple[str, ...]] = ("head", "growth")

    @hookimpl
    def before_task(self, task: Task, learner: Learner) -> None:
        name = learner.answering[0]
        prompted = prompted_in(learner.backbones[name])
        prompted.only_queries = True
        learner.state[QUERIES] = task.features(learner, task.samples, name)
        prompted.only_queries = False

    @hookimpl
    def after_task(self, learner: Learner) -> None:
        del learner.state[QUERIES]

    def queries(self, step: Step) -> Tensor | None:
        """Those of the step's batch, and None once the main phases are over."""
        return step.learner.state[QUERIES][step.batch.rows] if QUERIES in step.learner.state else None


def prompted_in(backbone: nn.Module) -> Any:
    return next(each for each in backbone.modules() if isinstance(each, Prompted))


class _PrefixedQkv(nn.Module):
    """The last tokens are blanks, which take the prefix as their keys and values."""

    def __init__(self, inner: nn.Module) -> None:
        super().__init__()
        self.inner = inner
        self.prefix: Tensor | None = None

    def forward(self, x: Tensor) -> Tensor:
        if self.prefix is None:
            return self.inner(x)
        own = self.inner(x[:, : -self.prefix.shape[2]].contiguous())  # or each image is multiplied alone
        keys, values = self.prefix.unbind(1)
        return torch.cat([own, torch.cat([torch.zeros_like(keys), keys, values], dim=2).to(own.dtype)], dim=1)


class _PrefixedAttention(nn.Module):
    """Prefix tuning (Li and Liang, 2021) around timm's attention, which stays as it is."""

    def __init__(self, inner: Any) -> None:
        super().__init__()
        self.inner, inner.qkv = inner, _PrefixedQkv(inner.qkv)

    @property
    def qkv(self) -> _PrefixedQkv:
        return self.inner.qkv

    def forward(self, x: Tensor, **options: Any) -> Tensor:
        if self.qkv.prefix is None:
            return self.inner(x, **options)
        length = self.qkv.prefix.shape[2]
        return self.inner(F.pad(x, (0, 0, 0, length)), **options)[:, :-length]
