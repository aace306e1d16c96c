"""Yan et al., "DER: Dynamically Expandable Representation for Class Incremental Learning", CVPR 2021."""

import copy
from typing import cast

import torch
from pydantic import NonNegativeFloat
from torch import Tensor, nn
from torch.nn import functional as F

from clt.api import Backbone, Encoding, Learner, Phase, Plugin, Step, hookimpl

AUXILIARY = "der_auxiliary"


class Expanded(Backbone):
    """One column for each task, with their features side by side. The maps are the newest column's."""

    def __init__(self, columns: list[Backbone], shared: nn.Module) -> None:
        """`shared` comes before all the columns."""
        super().__init__()
        self.shared = shared
        self.columns = nn.ModuleList(columns)
        self.width = sum(column.width for column in columns)

    def forward(self, images: Tensor) -> Encoding:
        inputs = self.shared(images)
        encodings = [column(inputs) for column in self.columns]
        return Encoding(torch.cat([each.features for each in encodings], dim=1), encodings[-1].maps)


class DER(Plugin):
    """DER: freezes the backbones so far and adds one for each task, under one aligned head."""

    roles = ("head", "growth")
    first_task_options = ()

    auxiliary: NonNegativeFloat = 1.0
    """The weight of the newest column's own loss, in which all old classes are one."""

    def first_column(self, backbone: Backbone) -> Expanded:
        return Expanded([backbone], nn.Identity())

    @hookimpl
    def grow_model(self, learner: Learner) -> None:
        grown: dict[str, Backbone] = {}
        for name, backbone in learner.backbones.items():
            expanded = backbone if isinstance(backbone, Expanded) else self.first_column(backbone)
            columns = _columns(expanded)
            grown[name] = Expanded([*columns, copy.deepcopy(columns[-1])], expanded.shared)
        learner.set_backbones(grown, learner.answering)
        learner.head.widen(columns[-1].width)
        learner.parts[AUXILIARY] = nn.Linear(columns[-1].width, len(learner.head.new) + 1)

    @hookimpl
    def plan_phases(self, learner: Learner, phases: list[Phase]) -> None:
        phases[0].frozen += [column for each in learner.backbones.values() for column in _columns(each)[:-1]]

    @hookimpl
    def train_step(self, step: Step) -> dict[str, Tensor]:
        if not (step.can_drift and self.auxiliary):
            return {}
        head = cast(nn.Linear, step.learner.parts[AUXILIARY])
        logits, old = head(step.student.features[:, -head.in_features :]), len(step.task.old)
        # All old classes are class 0 here.
        loss = step.over_labels(
            lambda labels: F.cross_entropy(logits, (labels - old + 1).clamp(min=0), reduction="none")
        )
        return {"auxiliary": self.auxiliary * loss}

    @hookimpl
    def after_task(self, learner: Learner) -> None:
        learner.head.align()


def _columns(backbone: Backbone) -> list[Backbone]:
    return cast(list[Backbone], list(backbone.columns)) if isinstance(backbone, Expanded) else [backbone]
