"""Each class as a Gaussian in feature space, and a head that is trained on features alone."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional as F

from clt.core.task import Task
from clt.data.samples import upload
from clt.models.learner import Learner

COUNTS, MEANS, COVARIANCES, TASKS = (
    "gaussian_counts",
    "gaussian_means",
    "gaussian_covariances",
    "gaussian_tasks",
)
BATCH, JITTER = 256, 1e-4


def own_features(task: Task, learner: Learner) -> tuple[Tensor, Tensor]:
    """The features and the labels of the task's own images, without the memory."""
    own = task.samples.without_memory()
    features = task.features(learner, own)
    return features, upload(own.labels, features)


@dataclass(frozen=True)
class ClassStatistics:
    """A view of `learner.state`. A plugin that uses it lists "gaussian_*" in its `per_class`."""

    learner: Learner

    @property
    def means(self) -> Tensor:
        return self.learner.state[MEANS]

    @property
    def covariances(self) -> Tensor:
        return self.learner.state[COVARIANCES]

    @property
    def tasks(self) -> Tensor:
        """The task that brought each class."""
        return self.learner.state[TASKS]

    def add(self, task: Task, features: Tensor, labels: Tensor, covariances: bool = True) -> None:
        """A class that comes again pools its earlier images with the new ones."""
        state, width = self.learner.state, features.shape[1]
        shapes = {COUNTS: (), MEANS: (width,), TASKS: ()} | (
            {COVARIANCES: (width, width)} if covariances else {}
        )
        for key, shape in shapes.items():
            rows = features.new_full((len(task.new), *shape), task.index if key == TASKS else 0)
            state[key] = torch.cat([state[key], rows]) if key in state else rows
        for label in task.taught:
            own, earlier = features[labels == label], float(state[COUNTS][label])
            count, shift = earlier + len(own), own.mean(dim=0) - self.means[label]
            if covariances:  # Chan et al. (1979)
                centred = own - own.mean(dim=0)
                scatter = centred.T @ centred + earlier * len(own) / count * shift.outer(shift)
                self.covariances[label].mul_(max(0, earlier - 1)).add_(scatter).div_(max(1, count - 1))
            self.means[label] += len(own) / count * shift
            state[COUNTS][label] = count

    def widen(self, width: int) -> None:
        """Gives the means zeros for the features that the backbone has gained."""
        self.learner.state[MEANS] = F.pad(self.means, (0, width - self.means.shape[1]))

    def sampler(self, task: Task, draws: int) -> Callable[[], tuple[Tensor, Tensor]]:
        """Gives so many draws of each class. As in SLCA's code, older means shrink by up to a tenth."""
        means = self.means * (0.9 + 0.1 * (self.tasks[:, None] + 1) / (task.index + 1))
        jitter = JITTER * torch.eye(means.shape[1], device=means.device, dtype=torch.float64)
        roots = torch.stack([_root(each.double() + jitter).float() for each in self.covariances])
        labels = torch.arange(len(means), device=means.device).repeat_interleave(draws)

        def draw() -> tuple[Tensor, Tensor]:
            noise = torch.randn(len(means), draws, means.shape[1]).to(means.device)
            return (means[:, None] + noise @ roots.mT).flatten(0, 1), labels

        return draw


def train_head(
    learner: Learner,
    draw: Callable[[], tuple[Tensor, Tensor]],
    epochs: int,
    lr: float,
    adjust: Callable[[Tensor], Tensor] = lambda logits: logits,
) -> None:
    """Classifier alignment: SGD along a cosine, on the features and labels that `draw` gives each epoch."""
    head = learner.head
    optimizer = torch.optim.SGD(
        [each for each in head.parameters() if each.requires_grad], lr, 0.9, weight_decay=5e-4
    )
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, max(1, epochs))
    for _ in range(epochs):
        features, labels = draw()
        for rows in torch.randperm(len(labels)).to(labels.device).split(BATCH):
            optimizer.zero_grad()
            with torch.enable_grad():
                F.cross_entropy(adjust(head(features[rows])[1]), labels[rows]).backward()
            optimizer.step()
        schedule.step()


def _root(covariance: Tensor) -> Tensor:
    """R with R R' = the covariance, whose rounding may have left it a little short of positive."""
    variances, directions = torch.linalg.eigh(covariance)
    return directions * variances.clamp(min=0).sqrt()
