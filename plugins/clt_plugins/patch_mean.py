"""A ViT's class token keeps what its pretraining asked for. Its patches also keep colour and texture."""

from contextlib import ExitStack, suppress

import torch
from pydantic import PositiveInt
from torch import Tensor
from torch.nn import functional as F

from clt.api import Backbone, Encoding, Learner, Plugin, UserError, hookimpl, vit_of


class WithPatchMean(Backbone):
    def __init__(self, inner: Backbone, block: int) -> None:
        super().__init__()
        self.inner, self.block = inner, block
        self.width, self.pretrained = 2 * inner.width, inner.pretrained

    def forward(self, images: Tensor) -> Encoding:
        vit, seen = vit_of(self.inner, "patch_mean"), list[Tensor]()
        block, self.inner.keep_maps = vit.blocks[-min(self.block, len(vit.blocks))], self.keep_maps
        with ExitStack() as hooks:
            hooks.enter_context(block.register_forward_hook(lambda *arguments: seen.append(arguments[2])))
            if self.block > 1 and vit.global_pool == "token" and not self.keep_maps:
                # Nothing reads the last block's patches, so its MLP need see only the class token.
                hooks.enter_context(vit.blocks[-1].norm2.register_forward_pre_hook(lambda _, x: x[0][:, :1]))
            token, maps = self.inner(images)
        patches = seen[-1][:, vit.num_prefix_tokens :].float()
        # Each patch is normalised first, since a few are many times as long as the rest.
        mean = F.layer_norm(patches, patches.shape[-1:]).mean(dim=1)
        features = torch.cat([F.normalize(token.float()), F.normalize(mean)], dim=1)
        return Encoding(features, maps)


class PatchMean(Plugin):
    """Patch mean: joins a ViT's class token and its patches' mean. Other backbones stay as they are."""

    block: PositiveInt = 4
    """Whose patches are read, counted from the last block, and no further than the first."""

    @hookimpl(tryfirst=True)  # the head takes its width from the backbone
    def build_model(self, learner: Learner) -> None:
        with suppress(UserError):
            vit_of(learner.networks, "patch_mean")
            learner.wrap_backbone(lambda inner: WithPatchMean(inner, self.block))
