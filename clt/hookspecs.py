"""Every hook. A plugin's method takes only the arguments that it needs, by name.

A task runs in this order, for each branch, the one that seeds the next task first:

    restore -> freeze teacher -> grow head -> before_task -> main phases -> after_task
      -> select_exemplars (seeding branch only) -> corrective phases -> evaluate -> save

Hooks are called in the recipe's order. Of a hook marked `firstresult`, a recipe may have one provider.
"""

from collections.abc import Callable, Mapping, Sequence

import numpy as np
import pluggy
from torch import Tensor

from clt.data.batch import Batch
from clt.engine.phase import Phase
from clt.engine.step import Step
from clt.engine.task import Branch, Task
from clt.models.learner import Learner
from clt.randomness import Seeds

hookspec = pluggy.HookspecMarker("clt")


class Hooks:
    @hookspec
    def build_model(self, learner: Learner) -> None:
        """Changes the architecture. Called whenever a model is built or loaded, before it has classes."""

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
    def augment(
        self,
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
    def select_exemplars(
        self, features: Tensor, logits: Tensor, label: int, count: int, seeds: Seeds
    ) -> Sequence[int] | None:
        """Picks `count` distinct rows among one new class's images, best first."""
