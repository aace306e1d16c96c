"""A task and its branches, as plugins see them."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from torch import Tensor

from clt.data.samples import Samples
from clt.models.learner import MAIN, Learner
from clt.randomness import Seeds


@dataclass(frozen=True)
class Task:
    index: int
    old: range
    """The labels of earlier tasks' classes. A label is a position in the learning order."""
    new: range
    names: list[str]
    """The name of each class seen so far."""
    samples: Samples
    """The memory, followed by the new classes' images."""
    quota: int
    """How many exemplars each class keeps after this task."""
    seeds: Seeds
    features: Callable[[Learner, Samples], Tensor]
    """Computes float32 features of test views, on the CPU, averaged over the answering backbones."""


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
