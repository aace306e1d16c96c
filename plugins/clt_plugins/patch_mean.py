"""A ViT's class token keeps what its pretraining asked for. Its patches also keep colour and texture."""

import torch
from pydantic import PositiveInt
from torch import Tensor
from torch.nn import functional as F

from clt.api import Backbone, Encoding, Learner, Plugin, hookimpl


class WithPatchMean(Backbone):
    def __init__(self, inner: Backbone, block: int) -> None:
        super().__init__()
        self.inner, self.block = inner, block
        self.width, self.pretrained, inner.keep_maps = 2 * inner.width, inner.pretrained, True

    def forward(self, images: Tensor) -> Encoding:
        token, maps = self.inner(images)
        patches = maps[-min(self.block, len(maps))].flatten(2).mT.float()
        # Each patch is normalised first, since a few are many times as long as the rest.
        mean = F.layer_norm(patches, patches.shape[-1:]).mean(dim=1)
        features = torch.cat([F.normalize(token.float()), F.normalize(mean)], dim=1)
        return Encoding(features, maps if self.keep_maps else [])


class PatchMean(Plugin):
    """Patch mean: joins a ViT's class token and its patches' mean. Other backbones stay as they are."""

    block: PositiveInt = 4
    """Whose patches are read, counted from the last block, and no further than the first."""

    @hookimpl(tryfirst=True)  # the head takes its width from the backbone
    def build_model(self, learner: Learner) -> None:
        ((name, backbone),) = learner.backbones.items()
        tokens = [each for key, each in backbone.named_parameters() if key.endswith("cls_token")]
        if len(tokens) == 1 and tokens[0].shape[-1] == backbone.width:
            learner.set_backbones({name: WithPatchMean(backbone, self.block)}, [name])
            learner.head = type(learner.head)(learner.width)
