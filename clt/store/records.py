"""What a run's JSON files hold."""

from collections.abc import Iterable
from itertools import accumulate, pairwise
from typing import Annotated, Any

import numpy as np
from pydantic import Field, NonNegativeInt, PositiveFloat

from clt.recipe.schema import Settings

FORMAT = 2

Name = Annotated[str, Field(pattern=r"^\w+$")]
"""Names become file names, so none may lead out of the folder."""


class Delivery(Settings):
    """Where the images of a task came from that `clt learn` added."""

    source: str
    changes: list[str]
    """Settings that held for this task alone."""
    tested_on_recipe_data: bool
    """Whether the recipe's test images count in this task's metrics."""
    record: str = "images.safetensors"
    """The file that has a row for each of its images."""
    validation: float = 0
    """The share that it was asked to hold out for testing."""


class Renaming(Settings):
    old: str
    new: str
    merged: bool
    """Whether `new` was a class already."""


def renamed(names: list[str], renamings: Iterable[Renaming]) -> list[str]:
    for each in renamings:
        names = [each.new if name == each.old else name for name in names]
    return names


class Manifest(Settings):
    format: int = FORMAT
    classes: list[str]
    """Names, in the order of the head's rows."""
    class_ids: list[NonNegativeInt]
    """In the same order. Images are stored under these, since a class's name and row can change."""
    class_rows: dict[str, NonNegativeInt] | None
    """The tensors that have a row for each class, with the head's row that they start at. None if unknown."""
    task_sizes: list[NonNegativeInt]
    """How many classes each task so far brought."""
    delivery: Delivery | None
    preprocessing: dict[str, Any]
    branches: dict[Name, list[Name]]
    """Each branch's backbones."""
    continues: Name
    answers: Name
    frozen_in: NonNegativeInt | None
    """The task whose folder holds the pretrained weights that this one's model files leave out."""
    temperatures: dict[str, PositiveFloat]
    """What each model's logits are divided by. The run's own answer has the empty name."""
    calibrated_classes: int | None
    """How many classes have images that those were fitted on. None if unknown."""
    settings: dict[str, Any]
    """The recipe's model and plugins, by dotted key. With `preprocessing`, they decide the answers."""
    plugin_files: list[str]
    """The SHA-256 of every version of a plugin's file that has trained the run so far."""
    exemplars_per_class: int
    reservoir: list[NonNegativeInt] | None = None
    """Online: how many images of each class the reservoir holds, which are those of the lowest ranks."""
    streamed: NonNegativeInt = 0
    """Online: how many images have come so far."""
    parameters: int
    trainable_parameters: int | None = None
    """The most that any phase so far has trained. None if unknown."""
    epochs: int
    seconds: float
    """Both are summed over the tasks so far."""
    first_task: dict[str, Any] | None
    """In task 0: all that decided its weights, which `--base` compares."""
    hardware: str
    versions: dict[str, str]
    renamings: list[Renaming] = []
    """Those made since the task was learned, which `classes` has followed and `clt undo` can take back."""
    sha256: dict[str, str] = {}

    @property
    def ids_by_name(self) -> dict[str, int]:
        return dict(zip(self.classes, self.class_ids, strict=True))

    def keeps(self, labels: np.ndarray, ranks: np.ndarray) -> np.ndarray:
        """Which of an earlier task's exemplars the memory still holds."""
        return ranks < (
            self.exemplars_per_class if self.reservoir is None else np.array(self.reservoir)[labels]
        )

    @property
    def task(self) -> int:
        return len(self.task_sizes) - 1

    @property
    def tasks(self) -> list[range]:
        return [range(*ends) for ends in pairwise([0, *accumulate(self.task_sizes)])]


class Member(Settings):
    name: str
    seed: int
    folder: Annotated[str, Field(pattern=r"^\w[\w=+.-]*/seed-\d+$")]
    base: str
    """Members with the same key can share task 0."""
    recipe: dict[str, Any]


class SweepRecord(Settings):
    """sweep.json."""

    format: int = FORMAT
    members: list[Member]
