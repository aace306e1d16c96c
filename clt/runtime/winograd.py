"""Winograd's F(4 x 4, 3 x 3), after Lavin and Gray (2016), which torch's CPU convolutions lack.

Each 4 x 4 tile of the output is A' [(G g G') * (B' d B)] A, for the filter g and the 6 x 6 tile d of the
input around it. That takes 36 products for each pair of channels, where the direct sum takes 144.
"""

from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F
from torch.nn.grad import conv2d_weight
from torch.overrides import TorchFunctionMode

TILE, POINTS = 4, 6
TILES_AT_ONCE = 256
"""So that a tile stays in the cache from its first transform to its last."""
PLAIN = (1, 1), (1, 1), (1, 1), 1
"""The stride, the padding, the dilation and the groups."""
LEAST_CHANNELS = {"AVX2": (32, 64), "AVX512": (96, 128)}
"""From how many channels it beats oneDNN, in learning and in predicting, as measured."""
LEAST_TILES = 16, 64
"""The same for the tiles of a batch."""

G = torch.tensor([[6, 0, 0], [-4, -4, -4], [-4, 4, -4], [1, 2, 4], [1, -2, 4], [0, 0, 24]]) / 24
A = torch.tensor([[1.0, 0, 0, 0], [1, 1, 1, 1], [1, -1, 1, -1], [1, 2, 4, 8], [1, -2, 4, -8], [0, 0, 0, 1]])
B_TRANSPOSED = torch.tensor(
    [
        [4.0, 0, -5, 0, 1, 0],
        [0, -4, -4, 1, 1, 0],
        [0, 4, -4, -1, 1, 0],
        [0, -2, -1, 2, 1, 0],
        [0, 2, -1, -2, 1, 0],
        [0, 4, 0, -5, 0, 1],
    ]
)
FILTER = torch.kron(G, G)


class Winograd(TorchFunctionMode):
    """Takes over the convolutions for which it is faster. The networks themselves stay as they are."""

    def __init__(self, to_learn: int, to_predict: int) -> None:
        super().__init__()
        self.least_channels = to_learn, to_predict

    def __torch_function__(
        self, func: Callable[..., Any], types: object, args: Sequence[Any] = (), kwargs: Any = None
    ) -> Any:
        if func is not F.conv2d or tuple(args[3:]) != PLAIN or not self._pays(*args[:2]):
            return func(*args, **kwargs or {})
        maps, weight, bias = args[:3]
        result = convolve(maps, weight)
        return result if bias is None else result.add_(bias[:, None, None])

    def _pays(self, maps: Tensor, weight: Tensor) -> bool:
        """The products grow with inputs x outputs, and the transforms only with inputs + outputs."""
        if weight.shape[2:] != (3, 3) or maps.dim() != 4 or maps.dtype != torch.float32:
            return False
        count, inputs, height, width = maps.shape
        tiles, outputs = _tiles(height) * _tiles(width), len(weight)
        use = 0 if weight.requires_grad else 1
        is_wide = 2 * inputs * outputs >= self.least_channels[use] * (inputs + outputs)
        return is_wide and count * tiles >= LEAST_TILES[use] and 2 * height * width >= TILE**2 * tiles


def convolve(maps: Tensor, weight: Tensor) -> Tensor:
    """Equals `F.conv2d(maps, weight, padding=1)` up to rounding."""
    return _Convolution.apply(maps, weight)


class _Convolution(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, maps: Tensor, weight: Tensor) -> Tensor:
        filters = (FILTER @ weight.permute(3, 2, 0, 1).reshape(9, -1)).view(POINTS**2, *weight.shape[:2])
        result = _maps_like(maps, len(weight))
        for inputs, outputs in zip(_chunks(maps), _chunks(result), strict=True):
            outputs.copy_(_gather(_spread(inputs, B_TRANSPOSED) @ filters.mT, A, outputs.shape))
        ctx.save_for_backward(maps, weight, filters)
        return result

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, Tensor]:
        maps, weight, filters = ctx.saved_tensors
        if torch.is_grad_enabled():  # a gradient of this gradient is wanted, which the code below cannot give
            of_maps = F.conv_transpose2d(gradient, weight, padding=1)
            return of_maps, conv2d_weight(maps, weight.shape, gradient, padding=1)
        of_maps, of_filters = _maps_like(maps, maps.shape[1]), torch.zeros_like(filters)
        for inputs, of_outputs, of_inputs in zip(*map(_chunks, (maps, gradient, of_maps)), strict=True):
            tiles = _spread(of_outputs, A)
            of_inputs.copy_(_gather(tiles @ filters, B_TRANSPOSED, inputs.shape))
            if ctx.needs_input_grad[1]:
                of_filters.baddbmm_(tiles.mT, _spread(inputs, B_TRANSPOSED))
        return of_maps, (FILTER.T @ of_filters.flatten(1)).view(3, 3, *weight.shape[:2]).permute(2, 3, 1, 0)


def _maps_like(maps: Tensor, channels: int) -> Tensor:
    shape = len(maps), channels, *maps.shape[2:]
    return torch.empty(shape, dtype=maps.dtype, memory_format=torch.channels_last)


def _chunks(maps: Tensor) -> tuple[Tensor, ...]:
    """A few images at a time, as N x H x W x C."""
    images = max(1, TILES_AT_ONCE // (_tiles(maps.shape[2]) * _tiles(maps.shape[3])))
    return maps.detach().permute(0, 2, 3, 1).split(images)


def _tiles(side: int) -> int:
    return -(-side // TILE)


def _spread(maps: Tensor, transform: Tensor) -> Tensor:
    """From N x H x W x C to 36 x tiles x C, down the columns and then along the rows."""
    count, height, width, channels = maps.shape
    rows = _times(_along(transform, count, height, False), maps.reshape(-1, width * channels))
    tiles = _times(_along(transform, len(rows), width, False), rows.view(-1, channels))
    return tiles.view(POINTS**2, -1, channels)


def _gather(tiles: Tensor, transform: Tensor, shape: torch.Size) -> Tensor:
    """The transpose of `_spread`."""
    count, height, width, channels = shape
    rows = _times(_along(transform, POINTS * count * _tiles(height), width, True), tiles.view(-1, channels))
    return _times(_along(transform, count, height, True), rows.view(-1, width * channels)).view(shape)


def _times(matrix: tuple[Tensor, Tensor, Tensor], rows: Tensor) -> Tensor:
    """An embedding bag is torch's fastest product of a sparse matrix with a dense one."""
    columns, starts, values = matrix
    return F.embedding_bag(columns, rows, starts, mode="sum", per_sample_weights=values)


@lru_cache(maxsize=256)
def _along(transform: Tensor, lines: int, side: int, transposed: bool) -> tuple[Tensor, Tensor, Tensor]:
    """The sparse matrix that pads, cuts and transforms: from lines x side to 6 x lines x tiles."""
    tiles, span = _tiles(side), transform.shape[1]
    point, line, tile, step = torch.meshgrid(*map(torch.arange, (POINTS, lines, tiles, span)), indexing="ij")
    place, values = TILE * tile + step - (span - TILE) // 2, transform[point, step]
    used = (values != 0) & (place >= 0) & (place < side)
    spread, whole = ((point * lines + line) * tiles + tile)[used], (line * side + place)[used]
    rows, columns = (whole, spread) if transposed else (spread, whole)
    rows, order = rows.sort(stable=True)
    starts = torch.searchsorted(rows, torch.arange(lines * (side if transposed else POINTS * tiles)))
    return columns[order], starts, values[used][order]
