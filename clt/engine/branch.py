"""Trains one branch of one task."""

from dataclasses import dataclass, replace

from torch import Tensor

from clt.data.loader import Loader
from clt.engine.building import build_learner, restore_learner
from clt.engine.memory import rank_exemplars
from clt.engine.phase import Phase
from clt.engine.plan import BranchPlan
from clt.engine.runtime import Runtime
from clt.engine.step import Stream
from clt.engine.task import Task
from clt.engine.trainer import Trainer
from clt.engine.update import Update
from clt.errors import UserError
from clt.models.folding import frozen_copy
from clt.models.learner import MAIN, Learner
from clt.recipe.schema import Recipe
from clt.report.progress import Progress
from clt.store.rolling import Rolling, SaveClock
from clt.store.task_folder import TaskFolder


@dataclass(frozen=True)
class BranchTraining:
    recipe: Recipe
    task: Task
    branch: BranchPlan
    previous: TaskFolder | None
    rolling: Rolling
    """Where the task stands. Training starts from there and moves it on."""
    runtime: Runtime
    loader: Loader
    progress: Progress
    clock: SaveClock

    def run(self) -> None:
        rolling, name = self.rolling, self.branch.name
        learner = self._previous_learner()
        teacher = frozen_copy(learner, self.runtime.dtype) if learner else None
        if name in rolling.models:
            learner = self._restore(self.task.new, rolling.models[name])
        else:
            learner = self._begin(learner)
        streams = [Stream(backbone) for backbone in learner.backbones]
        phases = [Phase(MAIN, self.branch.schedule, streams, [learner], list(self.recipe.data.augment))]
        self.branch.plugins.call("plan_phases", task=self.task, learner=learner, phases=phases)
        _check_names(phases)

        for phase in (phase for phase in phases if not phase.corrective):
            self._train(phase, learner, teacher)
        if name not in rolling.consolidated:
            self._call("after_task", learner)
            if self.branch.seeds:
                rolling.ranks = rank_exemplars(self.task, learner, self.branch.plugins)
            rolling.consolidated.append(name)
        for phase in (phase for phase in phases if phase.corrective):
            self._train(phase, learner, teacher)
        rolling.models[name] = learner.state_dict()
        rolling.finished.append(name)

    def _previous_learner(self) -> Learner | None:
        if self.previous is None:
            return None
        return self._restore(self.previous.new_classes, self.previous.model(self.previous.manifest.seeds))

    def _restore(self, classes: range, tensors: dict[str, Tensor]) -> Learner:
        return restore_learner(self.recipe, self.branch.plugins, self.runtime.device, classes, tensors)

    def _begin(self, learner: Learner | None) -> Learner:
        learner = learner or build_learner(
            self.recipe, self.branch.plugins, self.runtime.device, download=True
        )
        self.task.seeds.seed_torch("head")
        learner.head.grow(len(self.task.new))
        self._call("before_task", learner)
        return learner

    def _call(self, hook: str, learner: Learner) -> None:
        """Each call meets the same modes and generator whether or not the run was resumed."""
        self.task.seeds.seed_torch(hook)
        learner.zero_grad()
        self.branch.plugins.call(hook, task=self.task, learner=learner.eval().requires_grad_())

    def _train(self, phase: Phase, learner: Learner, teacher: Learner | None) -> None:
        rolling, name = self.rolling, self.branch.name
        first_epoch = rolling.epochs_done(name, phase.name)
        if first_epoch == phase.schedule.epochs:
            return
        samples = self.task.samples
        if phase.corrective:
            samples = replace(samples, ranks=rolling.ranks)
        if phase.keep:
            samples = samples.keeping(phase.keep(samples))
        label = ", ".join([f"task {self.task.index}", *(part for part in (name, phase.name) if part != MAIN)])
        if not len(samples):
            raise UserError(f"There are no images to train on in {label}. Is the memory too small?")
        update = Update(self.task, phase, learner, teacher, self.branch.plugins, self.runtime)
        if first_epoch:
            update.optimizer.load(rolling.optimizer)
        for status in Trainer(update, samples, self.loader, self.progress, label).epochs(first_epoch):
            rolling.record_epoch(name, phase.name, status)
            if self.clock.is_due(status.seconds):
                rolling.models[name], rolling.optimizer = learner.state_dict(), update.optimizer.tensors()
                rolling.save()
                self.clock.restart()
            self.progress.end_epoch(status)


def _check_names(phases: list[Phase]) -> None:
    """Checkpoints know a phase by its name, and plugins know a stream by its backbone."""
    for names in (
        [phase.name for phase in phases],
        *([s.backbone for s in phase.streams] for phase in phases),
    ):
        if len(set(names)) < len(names):
            raise UserError(
                f"The recipe's plugins plan two phases or streams of one name: {', '.join(names)}."
            )
