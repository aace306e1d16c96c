"""Classifiers that grow. Earlier tasks' rows are a parameter of their own, so they can be frozen."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from clt.losses import cosine_matrix


class Head(nn.Module):
    """One weight vector for each class: `old` for the earlier tasks and `new` for the latest."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.width = width
        self.old = nn.Parameter(torch.empty(0, width))
        self.new = nn.Parameter(torch.empty(0, width))

    @property
    def weight(self) -> Tensor:
        return torch.cat([self.old, self.new])

    def grow(self, count: int) -> None:
        """Makes every present class old, and adds `count` new ones."""
        self.old = nn.Parameter(self.weight.detach())
        self.new = self._fresh(count, self.width)

    def forward(self, features: Tensor) -> tuple[Tensor, Tensor]:
        """Returns the scores before any scaling or correction, and the logits."""
        raise NotImplementedError

    def cosines(self, features: Tensor) -> Tensor:
        """The cosine between each feature vector and each class's weight vector."""
        return cosine_matrix(features, self.weight)

    def _fresh(self, *shape: int) -> nn.Parameter:
        bound = self.width**-0.5
        return nn.Parameter(torch.empty(shape).uniform_(-bound, bound).to(self.old.device))


class LinearHead(Head):
    def __init__(self, width: int) -> None:
        super().__init__(width)
        self.old_bias = nn.Parameter(torch.empty(0))
        self.new_bias = nn.Parameter(torch.empty(0))

    @property
    def bias(self) -> Tensor:
        return torch.cat([self.old_bias, self.new_bias])

    def grow(self, count: int) -> None:
        super().grow(count)
        self.old_bias = nn.Parameter(self.bias.detach())
        self.new_bias = self._fresh(count)

    def forward(self, features: Tensor) -> tuple[Tensor, Tensor]:
        logits = F.linear(features, self.weight, self.bias)
        return logits, logits


class CosineHead(Head):
    """Logits are cosines times one learned scale (Hou et al., 2019)."""

    def __init__(self, width: int) -> None:
        super().__init__(width)
        self.scale = nn.Parameter(torch.ones(1))

    def forward(self, features: Tensor) -> tuple[Tensor, Tensor]:
        cosines = self.cosines(features)
        return cosines, self.scale * cosines
