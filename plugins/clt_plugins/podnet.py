"""Douillard et al., "PODNet: Pooled Outputs Distillation for Small-Tasks Incremental Learning", ECCV 2020."""

import math

import numpy as np
import torch
from pydantic import NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt
from torch import Tensor
from torch.nn import functional as F

from clt.api import (
    CosineHead,
    Learner,
    Phase,
    Plugin,
    Step,
    Task,
    balanced_finetuning,
    class_sums,
    cosine_distance,
    cosine_matrix,
    cycle,
    hookimpl,
    new_class_features,
    stage_ends,
    upload,
)

LLOYD_STEPS = 20


class ProxyHead(CosineHead):
    """Each class has several proxies, and scores the mean of their similarities, weighed by a softmax."""

    def cosines(self, features: Tensor) -> Tensor:
        each = cosine_matrix(features, self.weight.flatten(0, 1)).unflatten(1, self.weight.shape[:2])
        return ((2 * each).softmax(dim=2) * each).sum(dim=2)

    def forward(self, features: Tensor) -> tuple[Tensor, Tensor]:
        cosines = self.cosines(features)
        return cosines, self.scale * (2 * cosines - 2)  # minus the squared distance between unit vectors


class PODNet(Plugin):
    """PODNet: distils each stage's pooled maps, under a head with several proxies for each class."""

    roles = ("head",)
    first_task_options = ("proxies",)
    not_online = "it clusters all of a class's images before it trains on them"

    proxies: PositiveInt = 10
    """For each class."""
    spatial: NonNegativeFloat = 3.0
    """The base weight of the maps' distillation: 3 on CIFAR and 8 on ImageNet."""
    flat: NonNegativeFloat = 1.0
    """The base weight of the features' distillation: 1 on CIFAR and 10 on ImageNet."""
    finetune_epochs: NonNegativeInt = 20
    """Epochs in which the proxies alone train on the exemplars of all classes."""
    finetune_lr: PositiveFloat = 0.05
    """Their learning rate: 0.05 on CIFAR and 0.01 on ImageNet."""

    @hookimpl
    def build_model(self, learner: Learner) -> None:
        learner.use_cosine_head(ProxyHead(self.proxies, learner.width))
        for backbone in learner.backbones.values():
            backbone.keep_maps = True

    @hookimpl
    def before_task(self, task: Task, learner: Learner) -> None:
        if task.old and task.new:
            rng = task.seeds.generator("proxies")
            centres = [k_means(each, self.proxies, rng) for each in new_class_features(task, learner)]
            learner.head.imprint(torch.stack(centres))

    @hookimpl
    def plan_phases(self, task: Task, learner: Learner, phases: list[Phase]) -> None:
        if not task.revisited:
            phases[0].frozen.append(learner.head.old)
        if task.old and task.quota:
            phases.append(
                balanced_finetuning("finetune", learner, phases[0], self.finetune_epochs, self.finetune_lr)
            )

    @hookimpl
    def classification_loss(self, step: Step) -> Tensor:
        return step.over_labels(lambda labels: nca(step.student.logits, labels))

    @hookimpl
    def train_step(self, step: Step) -> dict[str, Tensor]:
        if not step.can_drift:
            return {}
        ours, theirs, growth = step.student, step.teacher, math.sqrt(1 / step.task.taught_share)
        stages = [pooled_distance(ours.maps[at], theirs.maps[at]) for at in stage_ends(ours.maps)]
        return {
            "spatial": self.spatial * growth * torch.stack(stages).mean(),
            "flat": self.flat * growth * cosine_distance(ours.features, theirs.features),
        }


def nca(logits: Tensor, labels: Tensor) -> Tensor:
    """As in the authors' code, where the highest logit takes the place of the true one in the denominator."""
    highest, own = logits.amax(dim=1, keepdim=True), labels[:, None]
    return logits.scatter(1, own, highest).logsumexp(dim=1) - logits.gather(1, own)[:, 0]


def pooled_distance(student: Tensor, teacher: Tensor) -> Tensor:
    """Between unit vectors of the squared maps' sums along the width and along the height."""

    def embed(maps: Tensor) -> Tensor:
        squares = maps.permute(0, 2, 3, 1).square()  # as it lies in memory
        return F.normalize(torch.cat([squares.sum(dim=1), squares.sum(dim=2)], dim=1).flatten(1).float())

    return (embed(student) - embed(teacher)).norm(dim=1).mean()


def k_means(points: Tensor, count: int, rng: np.random.Generator) -> Tensor:
    centres = points[upload(cycle(np.arange(len(points)), count, rng), points)]
    for _ in range(LLOYD_STEPS):
        nearest = torch.cdist(points, centres).argmin(dim=1)
        sizes = nearest.bincount(minlength=count)[:, None]
        centres = torch.where(sizes > 0, class_sums(points, nearest, count) / sizes, centres)
    return centres
