"""A task and its branches, as plugins see them."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from torch import Tensor

from clt.data.samples import Samples
from clt.models import MAIN
from clt.models.learner import Learner
from clt.runtime.randomness import Seeds


@dataclass(frozen=True)
class Task:
    index: int
    old: range
    """The labels of earlier tasks' classes. A label is a position in the learning order."""
    new: range
    """It is empty if `clt learn` brings only more images of old classes."""
    names: list[str]
    """The name of each class seen so far."""
    samples: Samples
    """The memory, followed by the task's own images."""
    quota: int
    """How many exemplars each class keeps after this task. Online, it is the reservoir's size."""
    seeds: Seeds
    _features: Callable[[Learner, Samples, Sequence[str]], Tensor]
    online: bool = False
    """Whether it is one pass beside a reservoir, which then holds some of the task's own images too."""

    @cached_property
    def taught(self) -> list[int]:
        """The labels of the task's own images: the new classes, after any old ones that are revisited."""
        return np.unique(self.samples.labels[~self.samples.is_memory]).tolist()

    @property
    def revisited(self) -> list[int]:
        return [label for label in self.taught if label in self.old]

    @property
    def taught_share(self) -> float:
        """The share of all classes so far that this task has images of."""
        return len(self.taught) / len(self.names)

    def features(self, learner: Learner, samples: Samples, backbone: str | None = None) -> Tensor:
        """Of test views, on the learner's device: one backbone's, or the mean of those that answer."""
        return self._features(learner, samples, [backbone] if backbone else []).to(learner.mean.device)


@dataclass(frozen=True)
class Branch:
    """One training of a task, from the model of the branch that seeded it."""

    name: str = MAIN
    overrides: Mapping[str, Any] = field(default_factory=dict)
    """Changes to plugins' options, as in `{"mda.margin": 0}`, or to `train`, as in `{"train.lr": 0.01}`."""
    seeds: bool = True
    """Whether this branch picks the exemplars and starts the next task."""
    answers: bool = True
    """Whether this branch's accuracy is the run's."""
