"""Small trained layers beside a ViT's frozen ones."""

import copy
from typing import Any

import torch
from torch import Tensor, nn

from clt.errors import UserError
from clt.models.backbone import Backbone, Encoding

ADAPTER_SCALE, ADAPTER_DROPOUT = 0.1, 0.1


def vit_of(backbone: nn.Module, plugin: str) -> Any:
    """timm's VisionTransformer inside a backbone. `plugin` names the one that asks, for the error."""
    for module in backbone.modules():
        if type(module).__name__ == "VisionTransformer":
            return module
    raise UserError(
        f"`{plugin}` needs one of timm's plain ViTs, such as vit_small_patch16_224, as model.backbone."
    )


class Beside(nn.Module):
    """A frozen layer, plus one of some small ones that read the same input."""

    def __init__(self, frozen: nn.Module, scale: float) -> None:
        super().__init__()
        self.frozen, self.scale, self.added = frozen, scale, nn.ModuleList()
        self.active: int | None = -1
        """Which of the added layers counts. By default the newest does."""

    def forward(self, x: Tensor) -> Tensor:
        if self.active is None:
            return self.frozen(x)
        return self.frozen(x).add(self.added[self.active](x), alpha=self.scale)


def add_adapters(vit: Any, width: int) -> None:
    """AdaptFormer's (Chen et al., 2022): a bottleneck beside each block's MLP. All else is frozen."""
    for block in vit.requires_grad_(False).blocks:
        if not isinstance(block.mlp, Beside):
            block.mlp = Beside(nn.Sequential(block.norm2, block.mlp, block.ls2), ADAPTER_SCALE)
            block.norm2, block.ls2 = nn.Identity(), nn.Identity()
        down, up = nn.Linear(vit.embed_dim, width), nn.Linear(width, vit.embed_dim)
        for start in (down.bias, up.weight, up.bias):
            nn.init.zeros_(start)
        block.mlp.added.append(nn.Sequential(down, nn.ReLU(), nn.Dropout(ADAPTER_DROPOUT), up))


def add_lora(vit: Any, rank: int) -> None:
    """LoRA (Hu et al., 2022): a low-rank term beside each block's qkv layer. All else is frozen."""
    for block in vit.requires_grad_(False).blocks:
        qkv = block.attn.qkv
        down, up = nn.Linear(qkv.in_features, rank, bias=False), nn.Linear(rank, qkv.out_features, bias=False)
        nn.init.zeros_(up.weight)
        block.attn.qkv = Beside(qkv, 1.0)
        block.attn.qkv.added.append(nn.Sequential(down, up))


def added_layers(backbone: nn.Module) -> nn.ModuleList:
    return nn.ModuleList(each.added for each in backbone.modules() if isinstance(each, Beside))


def is_adapted(backbone: nn.Module) -> bool:
    return bool(added_layers(backbone))


class Passes(Backbone):
    """Joins the features of one pass for each choice of added layers. Only the last pass trains."""

    def __init__(self, inner: Backbone, choices: list[int | None]) -> None:
        """A choice is an index among the added layers, or None for the frozen model."""
        super().__init__()
        self.inner, self.choices = inner, choices
        self.width, self.pretrained = inner.width * len(choices), inner.pretrained

    def forward(self, images: Tensor) -> Encoding:
        """While it trains, the earlier passes are not made, and their features are 0."""
        self.inner.keep_maps = self.keep_maps
        passes = [
            self._pass(images, choice) for choice in (self.choices[-1:] if self.training else self.choices)
        ]
        joined = torch.cat([each.features for each in passes], dim=1)
        return Encoding(nn.functional.pad(joined, (self.width - joined.shape[1], 0)), passes[-1].maps)

    def _pass(self, images: Tensor, choice: int | None) -> Encoding:
        for layer in self.inner.modules():
            if isinstance(layer, Beside):
                layer.active = choice
        return self.inner(images)


def twin_of[ModuleT: nn.Module](module: ModuleT) -> ModuleT:
    """A copy that shares the frozen parameters, so that they are held once."""
    return copy.deepcopy(module, {id(each): each for each in module.parameters() if not each.requires_grad})
