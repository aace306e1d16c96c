"""Copies of a model that only predict, and do so faster."""

import copy
from contextlib import nullcontext
from typing import cast

import torch
from torch import Tensor, nn
from torch.nn.utils.fusion import fuse_conv_bn_eval

from clt.models.backbone import Backbone
from clt.models.resnet import NarrowBatchNorm

PLAIN_NORMS = nn.BatchNorm2d, NarrowBatchNorm
"""Other subclasses may do more, as timm's apply an activation."""


def frozen_copy[ModuleT: nn.Module](model: ModuleT, dtype: torch.dtype = torch.float32) -> ModuleT:
    return freeze(copy.deepcopy(model), dtype)


def freeze[ModuleT: nn.Module](model: ModuleT, dtype: torch.dtype) -> ModuleT:
    """Folds each BatchNorm into the convolution before it, and casts backbones' weights to `dtype` once."""
    for backbone in [each for each in model.eval().modules() if isinstance(each, Backbone)]:
        # Only in a plain Sequential is it certain that nothing else reads the convolution's output.
        for layers in [each for each in backbone.modules() if type(each) is nn.Sequential]:
            _fold(layers)
        for layer in backbone.modules():
            if type(layer) in (nn.Conv2d, nn.Linear):
                layer.to(dtype)
    return channels_last(model).requires_grad_(False)


def features_in(dtype: torch.dtype, backbone: Backbone, images: Tensor) -> Tensor:
    """For a backbone that `freeze` has cast to `dtype`. The features come in float32."""
    with nullcontext() if dtype == torch.float32 else torch.autocast(images.device.type, dtype):
        return backbone(images).features.float()


def channels_last[ModuleT: nn.Module](model: ModuleT) -> ModuleT:
    for layer in model.modules():
        if isinstance(layer, nn.Conv2d):
            layer.weight.data = layer.weight.data.to(memory_format=torch.channels_last)
    return model


def _fold(layers: nn.Sequential) -> None:
    for index in reversed(range(len(layers) - 1)):
        conv, norm = layers[index], layers[index + 1]
        if type(conv) is nn.Conv2d and type(norm) in PLAIN_NORMS and norm.track_running_stats:
            layers[index] = fuse_conv_bn_eval(conv, cast(nn.BatchNorm2d, norm))
            del layers[index + 1]
