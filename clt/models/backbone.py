"""What every backbone offers."""

from typing import NamedTuple

from torch import Tensor, nn


class Encoding(NamedTuple):
    features: Tensor
    maps: list[Tensor]


def stage_ends(maps: list[Tensor]) -> list[int]:
    """Which blocks end a stage: the last of each run of equally shaped maps."""
    return [at for at in range(len(maps)) if at + 1 == len(maps) or maps[at].shape != maps[at + 1].shape]


class Backbone(nn.Module):
    """Maps normalised images to pooled features."""

    width: int
    """The length of a feature vector."""
    pretrained: bool = False
    keep_maps: bool = False
    """Set it in `build_model` to get each block's output, N x C x H x W, beside the features."""
    images_to_fit: int = 0
    """How many of task 0's training images `fit` wants."""

    def fit(self, images: Tensor) -> None:
        """Sets what the backbone takes from data, before task 0 trains. The images are normalised."""

    def forward(self, images: Tensor) -> Encoding:
        raise NotImplementedError

    def drop_final_relu(self) -> None:
        """Lets features be negative, where the architecture ends in a ReLU that can go."""
