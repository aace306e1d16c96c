"""The module replacement of section 3.3, which makes two backbones smaller than the original one."""

import math

from torch import nn

from clt.api import ResNet, conv_bn

POINTWISE_GROUPS = 4


def replace_modules(resnet: ResNet, width: float) -> None:
    """`width` scales the blocks' depthwise channels (Fig. 4f). Shortcuts stay as they are."""
    resnet.stem = _rebuilt(resnet.stem, 1.0)
    for block in resnet.residuals():
        block.body = _rebuilt(block.body, width)
        # The network is now three times as deep, and trains sooner if each block starts as the identity.
        nn.init.zeros_([each for each in block.body if isinstance(each, nn.BatchNorm2d)][-1].weight)


def _rebuilt(layers: nn.Module, width: float) -> nn.Sequential:
    rebuilt: list[nn.Module] = []
    for layer in layers.children():
        if isinstance(layer, nn.Conv2d):
            rebuilt += _replacement(layer, width)
        elif not isinstance(layer, nn.BatchNorm2d):  # each replacement brings its own
            rebuilt.append(layer)
    return nn.Sequential(*rebuilt)


def _replacement(conv: nn.Conv2d, width: float) -> list[nn.Module]:
    inputs, outputs, kernel, stride = conv.in_channels, conv.out_channels, conv.kernel_size[0], conv.stride[0]
    if kernel == 1:
        return conv_bn(inputs, outputs, 1, stride, groups=math.gcd(POINTWISE_GROUPS, inputs, outputs))
    inner = max(1, round(outputs * width))
    return [
        *conv_bn(inputs, inner, 1),
        nn.ReLU(inplace=True),
        *conv_bn(inner, inner, kernel, stride, groups=inner),
        nn.ReLU(inplace=True),
        *conv_bn(inner, outputs, 1),
    ]
