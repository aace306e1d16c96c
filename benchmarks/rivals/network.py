"""A float32 classifier in the default memory layout, and the losses of replay, LUCIR and ViTIL."""

import math
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from clt.models.backbone import Backbone
from clt.recipe.schema import Schedule


class Network(nn.Module):
    def __init__(self, backbone: Backbone, cosine: bool) -> None:
        super().__init__()
        self.backbone = backbone
        self.cosine = cosine
        self.heads = nn.ModuleList()
        self.scale = nn.ParameterList([torch.ones(1)])
        if cosine:
            backbone.drop_final_relu()

    def grow(self, count: int, device: torch.device) -> None:
        self.heads.append(nn.Linear(self.backbone.width, count, bias=not self.cosine))
        self.to(device)

    def forward(self, images: Tensor) -> Tensor:
        self.features, self.maps = self.backbone(images)
        if not self.cosine:
            return torch.cat([head(self.features) for head in self.heads], dim=1)
        weight = torch.cat(list(self.heads.parameters()))
        self.cosines = F.linear(F.normalize(self.features), F.normalize(weight))
        return self.scale[0] * self.cosines

    def __getstate__(self) -> dict[str, Any]:
        return {key: value for key, value in vars(self).items() if key not in ("features", "maps", "cosines")}


def distillation(network: Network, teacher: Network, images: Tensor, new: range) -> Tensor:
    with torch.no_grad():
        teacher(images)
    return (
        math.sqrt(new.start / len(new)) * (1 - F.cosine_similarity(network.features, teacher.features)).mean()
    )


def lucir_terms(network: Network, teacher: Network, images: Tensor, labels: Tensor, new: range) -> Tensor:
    """What LUCIR adds to cross-entropy. The network has just seen `images`."""
    loss = 5 * distillation(network, teacher, images, new)
    is_old = labels < new.start
    if is_old.any():
        cosines = network.cosines[is_old]
        hardest = cosines[:, new.start :].topk(min(2, len(new))).values
        loss = loss + F.relu(0.5 - cosines.gather(1, labels[is_old, None]) + hardest).mean()
    return loss


def optimizer_for(groups: Any, schedule: Schedule) -> tuple[torch.optim.Optimizer, Any]:
    optimizer: torch.optim.Optimizer
    if schedule.optimizer == "sgd":
        optimizer = torch.optim.SGD(
            groups, schedule.lr, schedule.momentum, weight_decay=schedule.weight_decay
        )
    else:
        optimizer = torch.optim.AdamW(groups, schedule.lr, weight_decay=schedule.weight_decay)
    if schedule.schedule == "cosine":
        return optimizer, torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, schedule.epochs)
    milestones = [max(1, round(milestone * schedule.epochs)) for milestone in schedule.milestones]
    return optimizer, torch.optim.lr_scheduler.MultiStepLR(optimizer, milestones, schedule.gamma)
