"""Mathematics that several methods share."""

import math

from torch import Tensor
from torch.nn import functional as F


def cosine_matrix(first: Tensor, second: Tensor) -> Tensor:
    """The cosine between each row of `first` and each row of `second`."""
    return F.linear(_unit_rms(first), _unit_rms(second)) / first.shape[-1]


def cosine_distance(student: Tensor, teacher: Tensor) -> Tensor:
    """The batch's mean of 1 - cos(student, teacher)."""
    return 1 - (_unit_rms(student) * _unit_rms(teacher)).mean()


def _unit_rms(rows: Tensor) -> Tensor:
    """sqrt(width) * F.normalize(rows), in two GPU kernels a step where that takes over a dozen."""
    return F.rms_norm(rows, rows.shape[-1:], eps=1e-20)


def soft_distillation(student: Tensor, teacher: Tensor, temperature: float = 2) -> Tensor:
    """Cross-entropy between softened logits, without Hinton's factor of the temperature squared."""
    return F.cross_entropy(student / temperature, F.softmax(teacher / temperature, dim=1))


def adaptive_weight(base: float, old: int, new: int) -> float:
    """LUCIR's weight of distillation, which grows with the old classes' share (Hou et al., 2019)."""
    return base * math.sqrt(old / new)


def aligning_factor(old: Tensor, new: Tensor) -> Tensor:
    """What shrinks the new classes' weights to the old ones' mean length (Zhao et al., 2020)."""
    # After a short training they are the shorter ones, and lengthening them would add to the bias.
    return (old.norm(dim=-1).mean() / new.norm(dim=-1).mean()).clamp(max=1)


def masked_mean(values: Tensor, mask: Tensor) -> Tensor:
    """The mean of the values that the mask keeps, or 0 if none. No shape depends on the mask."""
    return (values * mask).sum() / mask.sum().clamp(min=1)


def sums_without(sums: Tensor, counts: Tensor, rows: Tensor, labels: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """For each group in G x K x D rows: the classes that it touches, and their sums and counts less it.

    Groups that touch fewer classes than others are filled up with classes that they leave as they are.
    """
    touched = sums.new_zeros(len(labels), len(sums)).scatter_(1, labels, 1)
    classes = touched.topk(int(touched.sum(dim=1).max())).indices
    members = (classes[:, :, None] == labels[:, None, :]).to(sums.dtype)
    return classes, sums[classes] - members @ rows, counts[classes] - members.sum(dim=2, keepdim=True)


def with_columns(scores: Tensor, classes: Tensor, replacements: Tensor) -> Tensor:
    """Puts G x K x M scores in the place of those of each group's M classes."""
    return scores.scatter_(2, classes[:, None, :].expand_as(replacements), replacements)


def left_out_cosines(sums: Tensor, counts: Tensor, rows: Tensor, labels: Tensor) -> Tensor:
    """The cosines between G x K rows and each class's mean, when the rows' group is left out of the means."""
    classes, rest, remaining = sums_without(sums, counts, rows, labels)
    units, own = F.normalize(rows, dim=2), F.normalize(rest, dim=2) * (remaining > 0)
    return with_columns(units @ sums.T / sums.norm(dim=1).clamp(min=1e-12), classes, units @ own.mT)
