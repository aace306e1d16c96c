"""One optimisation, described as data."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
from torch import Tensor, nn

from clt.data.samples import Samples
from clt.engine.step import Step, Stream
from clt.recipe.schema import Augmenter, Schedule

Part = nn.Module | nn.Parameter


@dataclass
class Phase:
    name: str
    schedule: Schedule
    streams: list[Stream]
    trainable: list[Part]
    augmenters: list[Augmenter]
    """What the engine applies to each image, before the `augment` hook."""
    frozen: list[Part] = field(default_factory=list)
    """Exceptions to `trainable`. What does not train gets no weight decay and keeps its statistics."""
    lr_factors: list[tuple[Part, float]] = field(default_factory=list)
    corrective: bool = False
    """Whether the phase runs after `after_task` and the choice of exemplars."""
    keep: Callable[[Samples], np.ndarray] | None = None
    """Masks the task's samples. In a corrective phase, the new exemplars have their ranks."""
    augment_memory: bool = True
    """If false, exemplars reach the `augment` hook as test views."""
    losses: Callable[[Step], dict[str, Tensor]] | None = None
    """Takes the place of every plugin's losses. If they are all detached, the phase changes no weight."""
