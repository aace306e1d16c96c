"""Residual networks, as a stem and a flat list of blocks that plugins can walk and rebuild."""

from collections.abc import Iterable, Iterator, Sequence
from typing import cast

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from clt.models.backbone import Backbone, Encoding

CACHE_LINE = 16
"""In float32 numbers."""


class NarrowBatchNorm(nn.BatchNorm2d):
    """Trains channels-first on a CPU, where its threads would otherwise keep their sums in one cache line."""

    def forward(self, input: Tensor) -> Tensor:
        if not (self.training and input.requires_grad and input.is_cpu and torch.get_num_threads() > 1):
            return super().forward(input)
        output = super().forward(input.contiguous())
        output.register_hook(Tensor.contiguous)
        return output.contiguous(memory_format=torch.channels_last)


class Residual(nn.Module):
    def __init__(self, body: nn.Sequential, shortcut: nn.Module) -> None:
        super().__init__()
        self.body = body
        self.shortcut = shortcut
        self.activation: nn.Module = nn.ReLU(inplace=True)

    def forward(self, x: Tensor) -> Tensor:
        return self.activation(self.body(x).add_(self.shortcut(x)))


class ResNet(Backbone):
    def __init__(self, stem: nn.Sequential, blocks: Iterable[Residual], width: int) -> None:
        super().__init__()
        self.stem = stem
        self.blocks = nn.ModuleList(blocks)
        self.width = width

    def residuals(self) -> Iterator[Residual]:
        return cast(Iterator[Residual], iter(self.blocks))

    def stages(self) -> list[list[Residual]]:
        """A stage starts at each block whose shortcut is a projection."""
        stages: list[list[Residual]] = []
        for block in self.residuals():
            if not stages or not isinstance(block.shortcut, nn.Identity):
                stages.append([])
            stages[-1].append(block)
        return stages

    def forward(self, images: Tensor) -> Encoding:
        x = self.stem(images)
        maps = []
        for block in self.blocks:
            x = block(x)
            if self.keep_maps:
                maps.append(x)
        return Encoding(F.adaptive_avg_pool2d(x, 1).flatten(1), maps)

    def drop_final_relu(self) -> None:
        self.blocks[-1].activation = nn.Identity()


def conv_bn(inputs: int, outputs: int, kernel: int, stride: int = 1, groups: int = 1) -> list[nn.Module]:
    """A Kaiming-initialised convolution with same padding, and its BatchNorm."""
    conv = nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2, groups=groups, bias=False)
    # Kaiming's fan-out rule; torch's own forgets the groups.
    nn.init.normal_(conv.weight, std=(2 * groups / (outputs * kernel * kernel)) ** 0.5)
    is_narrow = CACHE_LINE < outputs < 2 * CACHE_LINE
    return [conv, NarrowBatchNorm(outputs) if is_narrow else nn.BatchNorm2d(outputs)]


def cifar_resnet(widths: Sequence[int], blocks_per_stage: int) -> ResNet:
    """A 3 x 3 stem with no pooling, basic blocks, and projection shortcuts between stages."""
    stem = nn.Sequential(*conv_bn(3, widths[0], 3), nn.ReLU(inplace=True))
    outputs = [width for width in widths for _ in range(blocks_per_stage)]
    return ResNet(stem, map(_basic_block, [widths[0], *outputs], outputs), widths[-1])


def _basic_block(inputs: int, outputs: int) -> Residual:
    stride = 1 if inputs == outputs else 2
    first, second = conv_bn(inputs, outputs, 3, stride), conv_bn(outputs, outputs, 3)
    shortcut = nn.Identity() if stride == 1 else nn.Sequential(*conv_bn(inputs, outputs, 1, stride))
    return Residual(nn.Sequential(*first, nn.ReLU(inplace=True), *second), shortcut)
