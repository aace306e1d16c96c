"""Classifiers that grow. Earlier tasks' rows are a parameter of their own, so they can be frozen."""

from typing import ClassVar

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from clt.mathematics import aligning_factor, cosine_matrix


class Head(nn.Module):
    """One weight vector for each class: `old` for the earlier tasks and `new` for the latest."""

    per_class: ClassVar[tuple[tuple[str, ...], ...]] = (("old", "new"),)
    """The tensors that have a row for each class. Those in one tuple follow each other."""

    def __init__(self, *shape: int) -> None:
        """`shape` is that of one class's weights: usually the width of the features alone."""
        super().__init__()
        self.old = nn.Parameter(torch.empty(0, *shape))
        self.new = nn.Parameter(torch.empty(0, *shape))

    @property
    def weight(self) -> Tensor:
        return torch.cat([self.old, self.new])

    def grow(self, count: int) -> None:
        """Makes every present class old, and adds `count` new ones."""
        self.old = nn.Parameter(self.weight.detach())
        self.new = self._fresh(count, *self.old.shape[1:])

    def clear(self) -> None:
        """Takes every class away."""
        for name in (name for names in self.per_class for name in names):
            setattr(self, name, nn.Parameter(getattr(self, name).detach()[:0]))

    @torch.no_grad()
    def set_weight(self, weight: Tensor) -> None:
        self.old.copy_(weight[: len(self.old)])
        self.new.copy_(weight[len(self.old) :])

    def widen(self, columns: int) -> None:
        """Makes room for more features, after the present ones."""
        self.old, self.new = (
            nn.Parameter(torch.cat([rows, self._fresh(*rows.shape[:-1], columns)], dim=-1).detach())
            for rows in (self.old, self.new)
        )

    @torch.no_grad()
    def imprint(self, directions: Tensor) -> None:
        """Points the new classes' weights this way, at the old ones' mean length."""
        self.new.copy_(F.normalize(directions, dim=-1)).mul_(self.old.norm(dim=-1).mean())

    @torch.no_grad()
    def align(self) -> None:
        """Shrinks the new classes' weights to the old ones' mean length (Zhao et al., 2020)."""
        if len(self.old) and len(self.new):
            self.new.mul_(aligning_factor(self.old, self.new))

    def forward(self, features: Tensor) -> tuple[Tensor, Tensor]:
        """Returns the scores before any scaling or correction, and the logits."""
        raise NotImplementedError

    def cosines(self, features: Tensor) -> Tensor:
        """The cosine between each feature vector and each class's weight vector."""
        return cosine_matrix(features, self.weight)

    def _fresh(self, *shape: int) -> nn.Parameter:
        bound = self.old.shape[-1] ** -0.5
        return nn.Parameter(torch.empty(shape).uniform_(-bound, bound).to(self.old.device))


class LinearHead(Head):
    per_class = (*Head.per_class, ("old_bias", "new_bias"))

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

    def __init__(self, *shape: int) -> None:
        super().__init__(*shape)
        self.scale = nn.Parameter(torch.ones(1))

    def forward(self, features: Tensor) -> tuple[Tensor, Tensor]:
        cosines = self.cosines(features)
        return cosines, self.scale * cosines
