"""Smith et al., "CODA-Prompt: COntinual Decomposed Attention-based Prompting", CVPR 2023."""

from typing import Any

import torch
from pydantic import PositiveInt
from torch import Tensor, nn
from torch.nn import functional as F

from clt.api import Encoding, Learner, MaskingPlugin, Prompted, hookimpl, prompted_in, vit_of


class Components(Prompted):
    """Each list has one tensor for each task, of blocks x components x numbers."""

    def __init__(self, vit: Any, pretrained: bool, blocks: int, components: int, length: int) -> None:
        super().__init__(vit, pretrained)
        self.check_depth(blocks)
        self.shape, self.length = (blocks, components), length
        self.prompts, self.keys, self.attentions = nn.ParameterList(), nn.ParameterList(), nn.ParameterList()
        self.add_components()

    def add_components(self) -> None:
        """They start at unit length, orthogonal to each other and to the earlier ones, which are frozen."""
        sizes = 2 * self.length * self.width, self.width, self.width
        for earlier, size in zip((self.prompts, self.keys, self.attentions), sizes, strict=True):
            fresh = torch.randn(*self.shape, size)
            together = torch.cat([*(each.detach().cpu() for each in earlier), fresh], dim=1)
            if together.shape[1] <= size:  # no more directions than that can be orthogonal
                fresh = torch.linalg.qr(together.mT).Q.mT[:, -self.shape[1] :]
            earlier.requires_grad_(False).append(F.normalize(fresh, dim=2).contiguous())

    def prompted(self, tokens: Tensor) -> Encoding:
        prompts, keys, attentions = (
            torch.cat(list(each), dim=1) for each in (self.prompts, self.keys, self.attentions)
        )
        weights = F.cosine_similarity(self.query(tokens)[:, None, None] * attentions, keys, dim=3)
        prefixes = torch.einsum("nbc,bcd->bnd", weights, prompts).unflatten(2, (2, self.length, self.width))
        last, maps = self.through_blocks(tokens, dict(enumerate(prefixes.unbind(0))))
        return Encoding(self.vit.forward_head(last), maps)


class CodaPrompt(MaskingPlugin):
    """CODA-Prompt: a frozen ViT whose prefixes are sums of components, weighed by attention to the query."""

    roles = ("head", "growth", "adapting")

    blocks: PositiveInt = 5
    """How many blocks, from the first, take a prefix."""
    components: PositiveInt = 10
    """How many each task adds. The paper has 100 for ten tasks."""
    length: PositiveInt = 4
    """The keys, and the values, in a prefix. The paper counts both, as 8."""

    @hookimpl(tryfirst=True)
    def build_model(self, learner: Learner) -> None:
        sizes = self.blocks, self.components, self.length
        learner.wrap_backbone(
            lambda inner: Components(vit_of(inner, "coda_prompt"), inner.pretrained, *sizes)
        )

    @hookimpl
    def grow_model(self, learner: Learner) -> None:
        for backbone in learner.backbones.values():
            prompted_in(backbone).add_components()
