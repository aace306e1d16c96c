"""Hu et al., "Distilling Causal Effect of Data in Class-Incremental Learning", CVPR 2021."""

import math

import numpy as np
import torch
from pydantic import NonNegativeFloat, PositiveInt
from torch import Tensor
from torch.nn import functional as F

from clt.api import Learner, Phase, Plugin, Samples, Step, Task, cosine_matrix, hookimpl, upload

NEIGHBOURS, SUPPORT = "dde_neighbours", "dde_support"
"""During a task: each sample's nearest new images, and the log of their mean probability for its label."""
ROWS = 1024
ALPHAS = [step / 50 for step in range(51)]
UNFITTED_ALPHA = 0.5
"""The paper's, for a run with no exemplars to fit it on."""


class DDE(Plugin):
    """DDE: classifies each image together with its old neighbours, and removes the new classes' pull."""

    replaces = ("classification_loss",)
    first_task_options = ()
    not_online = "it finds each image's neighbours among all of the task's images"

    neighbours: PositiveInt = 10
    """K: 10 on CIFAR and ImageNet-100, and 1 on ImageNet-1K."""
    alpha: NonNegativeFloat | None = None
    """How much of the logits' part along the task's mean feature is removed. By default it is fitted."""

    @hookimpl
    def before_task(self, task: Task, learner: Learner) -> None:
        if task.old:
            features = task.features(learner, task.samples)
            own = upload(np.flatnonzero(~task.samples.is_memory), features)
            learner.state[NEIGHBOURS] = nearest_others(features, own, self.neighbours)
            learner.state[SUPPORT] = torch.zeros(len(features))

    @hookimpl
    def before_epoch(self, task: Task, phase: Phase, learner: Learner) -> None:
        if task.old and phase.name == "main":
            _, logits = learner.head(task.features(learner, task.samples.without_memory()))
            nearest = learner.state[NEIGHBOURS]
            logs = logits.log_softmax(dim=1)[nearest, upload(task.samples.labels, logits)[:, None]]
            learner.state[SUPPORT].copy_(logs.logsumexp(dim=1) - math.log(nearest.shape[1]))

    @hookimpl
    def classification_loss(self, step: Step) -> Tensor | None:
        """-log(p(x) / 2 + the neighbours' mean p / 2). A mixed image's second label has no neighbours."""
        if not step.can_drift:
            return None
        logs, batch = step.student.logits.log_softmax(dim=1), step.batch

        def loss(labels: Tensor) -> Tensor:
            own = logs.gather(1, labels[:, None])[:, 0]
            joint = torch.logaddexp(own, step.learner.state[SUPPORT][batch.rows]) - math.log(2)
            return -torch.where(labels == batch.labels, joint, own)

        return step.over_labels(loss)

    @hookimpl
    def finish_task(self, task: Task, learner: Learner, exemplars: Samples) -> None:
        if task.old:
            del learner.state[NEIGHBOURS], learner.state[SUPPORT]
            for name in learner.backbones:
                mean = task.features(learner, task.samples, name).mean(dim=0, keepdim=True)
                learner.state[f"dde_direction_{name}"] = F.normalize(mean)
                if self.alpha is None:
                    learner.state[f"dde_alpha_{name}"] = torch.tensor(_fit(task, learner, name, exemplars))

    @hookimpl
    def classify(self, learner: Learner, backbone: str, features: Tensor, logits: Tensor) -> Tensor:
        if f"dde_direction_{backbone}" not in learner.state:
            return logits
        alpha = learner.state[f"dde_alpha_{backbone}"] if self.alpha is None else self.alpha
        return logits - alpha * _momentum_effect(learner, backbone, features)


def _momentum_effect(learner: Learner, backbone: str, features: Tensor) -> Tensor:
    """Under a cosine head, this is sigma * cos(f, h) * cos(h, w)."""
    direction = learner.state[f"dde_direction_{backbone}"]
    _, along = learner.head(features.norm(dim=1, keepdim=True) * direction)
    return cosine_matrix(features, direction) * along


@torch.no_grad()
def _fit(task: Task, learner: Learner, backbone: str, exemplars: Samples) -> float:
    """The alpha with the least cross-entropy on the exemplars, which are balanced."""
    if not len(exemplars):
        return UNFITTED_ALPHA
    features = task.features(learner, exemplars, backbone)
    logits, effect = learner.head(features)[1], _momentum_effect(learner, backbone, features)
    labels = upload(exemplars.labels, features)
    return min(ALPHAS, key=lambda alpha: F.cross_entropy(logits - alpha * effect, labels).item())


def nearest_others(features: Tensor, candidates: Tensor, count: int) -> Tensor:
    """For each row, the positions in `candidates` of the nearest rows other than itself."""
    count, nearest = max(1, min(count, len(candidates) - 1)), []
    for rows in torch.arange(len(features), device=features.device).split(ROWS):
        similarities = cosine_matrix(features[rows], features[candidates])
        nearest.append(similarities.masked_fill(rows[:, None] == candidates, -torch.inf).topk(count).indices)
    return torch.cat(nearest)
