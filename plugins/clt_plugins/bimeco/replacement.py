"""The module replacement of section 3.3, which makes two backbones smaller than the original one."""

from torch import nn

from clt.api import ResNet, conv_bn

POINTWISE_GROUPS = 4


def replace_modules(resnet: ResNet, width: float) -> None:
    """`width` scales the channels inside each block (Fig. 4f). Shortcuts stay as they are."""
    resnet.stem = _rebuilt(resnet.stem, 1.0)
    for block in resnet.residuals():
        block.body = _rebuilt(block.body, width)


def _rebuilt(layers: nn.Module, width: float) -> nn.Sequential:
    convolutions = [layer for layer in layers.children() if isinstance(layer, nn.Conv2d)]
    channels = convolutions[0].in_channels
    rebuilt: list[nn.Module] = []
    for layer in layers.children():
        if isinstance(layer, nn.Conv2d):
            inner = POINTWISE_GROUPS * max(1, round(layer.out_channels * width / POINTWISE_GROUPS))
            outputs = layer.out_channels if layer is convolutions[-1] else inner
            rebuilt += _replacement(channels, outputs, layer.kernel_size[0], layer.stride[0])
            channels = outputs
        elif not isinstance(layer, nn.BatchNorm2d):  # each replacement brings its own
            rebuilt.append(layer)
    return nn.Sequential(*rebuilt)


def _replacement(inputs: int, outputs: int, kernel: int, stride: int) -> list[nn.Module]:
    if kernel == 1:
        return conv_bn(inputs, outputs, 1, stride, groups=POINTWISE_GROUPS)
    return [
        *conv_bn(inputs, outputs, 1),
        nn.ReLU(inplace=True),
        *conv_bn(outputs, outputs, kernel, stride, groups=outputs),
        nn.ReLU(inplace=True),
        *conv_bn(outputs, outputs, 1),
    ]
