"""Liu et al., "Mnemonics Training: Multi-Class Incremental Learning without Forgetting", CVPR 2020."""

import torch
from pydantic import NonNegativeInt, PositiveFloat
from torch import Tensor
from torch.nn import functional as F

from clt.api import SHARPNESS, Learner, Plugin, class_sums, cosine_matrix, hookimpl


class Mnemonics(Plugin):
    """Mnemonics: tunes the exemplars' pixels, so that their mean feature classifies the real images well."""

    min_exemplars = 1
    first_task_options = ()

    steps: NonNegativeInt = 10
    """Steps of Adam on each class's exemplars."""
    lr: PositiveFloat = 0.5
    """About how far a step moves a pixel, of 255."""

    @hookimpl
    def edit_exemplars(
        self, learner: Learner, images: Tensor, label: int, features: Tensor, labels: Tensor
    ) -> Tensor:
        pixels = images.float().requires_grad_()
        optimizer = torch.optim.Adam([pixels], self.lr, eps=1e-12)
        for _ in range(self.steps):
            ours = torch.stack([learner(pixels, name).features for name in learner.answering]).mean(dim=0)
            (pixels.grad,) = torch.autograd.grad(outer_loss(ours, label, features, labels), pixels)
            optimizer.step()
        return pixels.detach().round().clamp(0, 255).byte()


def outer_loss(exemplars: Tensor, label: int, features: Tensor, labels: Tensor) -> Tensor:
    """The real images' cross-entropy under class means, of which this class's is that of its exemplars."""
    means = class_sums(F.normalize(features), labels, int(labels.max()) + 1)
    means[label] = F.normalize(exemplars).mean(dim=0)
    return F.cross_entropy(SHARPNESS * cosine_matrix(features, means), labels)
