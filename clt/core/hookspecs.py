"""Every hook. A plugin's method takes only the arguments that it needs, by name.

A task runs in this order, for each branch, the one that seeds the next task first:

    restore -> freeze teacher -> grow head -> grow_model -> before_task -> main phases -> after_task
      -> reserve_exemplars, select_exemplars and edit_exemplars (seeding branch only) -> corrective phases
      -> finish_task -> evaluate -> save

Hooks are called in the recipe's order. Of a hook marked `firstresult`, a recipe may have one provider.
"""

from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pluggy
from torch import Tensor

from clt.core.phase import Phase
from clt.core.step import Step
from clt.core.task import Branch, Task
from clt.data.batch import Batch
from clt.data.dataset import Dataset
from clt.data.samples import Samples
from clt.models.backbone import Backbone
from clt.models.learner import Learner
from clt.runtime.randomness import Seeds

hookspec = pluggy.HookspecMarker("clt")

Log = Callable[[Literal["epoch", "task"], int, Mapping[str, float]], None]
"""Takes an axis, a position on it, and numbers by name. Epochs are counted through the whole run."""

LeftOut = Callable[[Tensor], Tensor]
"""From G x K row numbers to G x K x classes logits: each group's, from the head that never saw that group."""


class Hooks:
    @hookspec
    def open_data(self, root: str) -> Dataset | None:
        """Opens the recipe's `data.root`, if this plugin knows it."""

    @hookspec
    def build_backbone(self, name: str, image_size: int) -> Backbone | None:
        """Builds the recipe's `model.backbone`, if this plugin knows the name."""

    @hookspec
    def build_model(self, learner: Learner) -> None:
        """Changes the architecture. Called whenever a model is built or loaded, before it has classes."""

    @hookspec
    def grow_model(self, learner: Learner, task_index: int) -> None:
        """Changes the architecture as each task after the first begins. Called again for each on loading."""

    @hookspec(firstresult=True)
    def exemplar_quota(self, classes: int) -> int | None:
        """Replaces the recipe's memory budget: the exemplars kept of each class, once there are so many."""

    @hookspec(firstresult=True)
    def plan_branches(self, task_index: int) -> Sequence[Branch] | None:
        """Forks a task's training. Branches with equal settings are trained once."""

    @hookspec
    def before_task(self, task: Task, learner: Learner) -> None:
        """Prepares the learner, whose head has just grown."""

    @hookspec
    def plan_phases(self, task: Task, learner: Learner, phases: list[Phase]) -> None:
        """Edits or appends to `phases`, which starts as the main phase alone. Called again on resume."""

    @hookspec
    def before_epoch(self, task: Task, phase: Phase, learner: Learner) -> None:
        """Refreshes, in place, tensors that the phase's steps read."""

    @hookspec
    def augment(
        self,
        task: Task,
        batch: Batch,
        memory_rows: np.ndarray,
        phase: Phase,
        seeds: Seeds,
        cosines: Callable[[Tensor], Tensor],
    ) -> Mapping[str, Tensor] | None:
        """Changes the batch in place, and may return numbers to log.

        `cosines(images)` compares images with each class's weights, by the model being trained.
        """

    @hookspec(firstresult=True)
    def classification_loss(self, step: Step) -> Tensor | None:
        """Replaces cross-entropy."""

    @hookspec
    def train_step(self, step: Step) -> Mapping[str, Tensor] | None:
        """Returns named losses for one stream's batch, which are added to the classification loss."""

    @hookspec
    def after_task(self, task: Task, learner: Learner) -> None:
        """Changes the learner once the main phases have ended."""

    @hookspec(firstresult=True)
    def reserve_exemplars(self, task: Task) -> np.ndarray | None:
        """Gives a rank to each of the task's samples that the memory must keep, and -1 to the others.

        `select_exemplars` fills the other ranks, and is not shown the reserved images.
        """

    @hookspec(firstresult=True)
    def select_exemplars(
        self, features: Tensor, logits: Tensor, label: int, count: int, seeds: Seeds
    ) -> Sequence[int] | None:
        """Picks `count` distinct rows among one class's images, best first."""

    @hookspec(firstresult=True)
    def edit_exemplars(
        self, learner: Learner, images: Tensor, label: int, features: Tensor, labels: Tensor
    ) -> Tensor | None:
        """Returns the pixels to keep in place of one class's exemplars, N x 3 x H x W uint8 like them.

        `features` and `labels` are those of all of the task's samples.
        """

    @hookspec
    def finish_task(self, task: Task, learner: Learner, exemplars: Samples) -> None:
        """Records what `classify` or the next task needs from the final model, in `learner.state`."""

    @hookspec(firstresult=True)
    def fit_head(self, learner: Learner, features: Tensor, labels: Tensor) -> LeftOut | None:
        """Sets the head from every training image's features, in place of all the hooks of a task.

        `clt learn` calls it if the backbone is pretrained and no other plugin takes part in training.
        """

    @hookspec(firstresult=True)
    def classify(self, learner: Learner, backbone: str, features: Tensor, logits: Tensor) -> Tensor | None:
        """Replaces the head's logits in evaluation, prediction and exports."""

    @hookspec
    def open_log(self, folder: Path, settings: dict[str, Any]) -> AbstractContextManager[Log] | None:
        """Opens a log for as long as the run trains. Called on the first rank alone."""
