"""Rebuffi et al., "iCaRL: Incremental Classifier and Representation Learning", CVPR 2017."""

import torch
from torch import Tensor
from torch.nn import functional as F

from clt.api import Plugin, hookimpl


class Herding(Plugin):
    """Herding: each exemplar brings the exemplars' mean as close as it can to the class's mean."""

    first_task_options = ()

    @hookimpl
    def select_exemplars(self, features: Tensor, count: int) -> list[int]:
        features = F.normalize(features)
        mean = features.mean(dim=0)
        # With gap = k * mean - (the earlier picks), |gap - f|^2 = |gap|^2 - 2 f.gap + |f|^2.
        squared_norms = features.square().sum(dim=1)
        gap = torch.zeros_like(mean)
        picks: list[int] = []
        for _ in range(count):
            gap += mean
            picks.append(int(torch.addmv(squared_norms, features, gap, alpha=-2).argmin()))
            gap -= features[picks[-1]]
            squared_norms[picks[-1]] = torch.inf
        return picks
