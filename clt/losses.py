"""Mathematics that several methods share."""

from torch import Tensor
from torch.nn import functional as F


def cosine_distance(student: Tensor, teacher: Tensor) -> Tensor:
    """The batch's mean of 1 - cos(student, teacher)."""
    return 1 - F.cosine_similarity(student, teacher).mean()
