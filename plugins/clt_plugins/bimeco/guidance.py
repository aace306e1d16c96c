"""How far the short memory is from the long one: Eq. 1 and 2, and the alternatives of Fig. 4a."""

import torch
from torch import Tensor, nn

from clt.api import cosine_distance, flat_weights


def pool(maps: Tensor) -> Tensor:
    """Eq. 1: the means along the width, beside the means along the height."""
    maps = maps.permute(0, 2, 3, 1)  # as it lies in memory
    _, height, width, _ = maps.shape
    return torch.cat([maps.sum(dim=2).float() / width, maps.sum(dim=1).float() / height], dim=1)


def map_distance(short: list[Tensor], long: list[Tensor], pooling: bool, normalise: bool) -> Tensor:
    """Eq. 2. Its squared norm is either divided by its length, or taken between unit vectors."""

    def embed(maps: Tensor) -> Tensor:
        return (pool(maps) if pooling else maps.float()).flatten(1)

    def distance(ours: Tensor, theirs: Tensor) -> Tensor:
        if normalise:
            return 2 * cosine_distance(embed(ours), embed(theirs))
        return embed(ours - theirs).square().mean()  # pooling is linear, so once is enough

    return torch.stack([distance(*pair) for pair in zip(short, long, strict=True)]).mean()


def weight_distance(short: nn.Module, long: nn.Module, importance: Tensor | None) -> Tensor:
    """The sum of squared differences, each weighed by its importance if that is given."""
    squares = (flat_weights(short) - flat_weights(long).detach()).square()
    return squares.sum() if importance is None else squares @ importance
