"""Shi et al., "Mimicking the Oracle: An Initial Phase Decorrelation Approach", CVPR 2022."""

from pydantic import NonNegativeFloat
from torch import Tensor
from torch.nn import functional as F

from clt.api import Plugin, Step, hookimpl


class CwD(Plugin):
    """CwD: spreads each class's features over all dimensions in task 0. It stacks on any method."""

    first_task_options = ("weight",)

    weight: NonNegativeFloat = 0.5
    """Eta: 0.5 on CIFAR and 0.75 on ImageNet-100."""

    @hookimpl
    def train_step(self, step: Step) -> dict[str, Tensor]:
        if step.task.old:
            return {}
        return {
            "decorrelation": self.weight * classwise_correlation(step.student.features, step.batch.labels)
        }


def classwise_correlation(features: Tensor, labels: Tensor) -> Tensor:
    """The sum over classes of mean(off-diagonal(Z'Z)^2), over their image count. Z is standardised."""
    same = (labels[:, None] == labels).to(features.dtype)
    counts = same.sum(dim=1, keepdim=True)
    features = F.normalize(features)
    centred = features - same @ features / counts  # zero for an image that is alone in its class
    variance = same @ centred.square() / (counts - 1).clamp(min=1)
    z = centred / (variance + 1e-8).sqrt()
    # |Z'Z|^2 = |ZZ'|^2, so no width x width matrix is needed.
    whole = (same * (z @ z.T).square()).sum()
    diagonal = (z.square() * (same @ z.square())).sum()
    width = features.shape[1]
    return (whole - diagonal) / (width * (width - 1)) / (counts > 1).sum().clamp(min=1)
