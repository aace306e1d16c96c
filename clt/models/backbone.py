"""What every backbone offers."""

from typing import NamedTuple

from torch import Tensor, nn


class Encoding(NamedTuple):
    features: Tensor
    maps: list[Tensor]


class Backbone(nn.Module):
    """Maps normalised images to pooled features."""

    width: int
    """The length of a feature vector."""
    pretrained: bool = False
    keep_maps: bool = False
    """Set it in `build_model` to get each block's output, N x C x H x W, beside the features."""

    def forward(self, images: Tensor) -> Encoding:
        raise NotImplementedError

    def drop_final_relu(self) -> None:
        """Lets features be negative, where the architecture ends in a ReLU that can go."""
