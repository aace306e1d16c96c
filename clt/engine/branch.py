"""Trains one branch of one task."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from torch import Tensor

from clt import ranks
from clt.data.loader import Loader
from clt.data.samples import Samples
from clt.engine.building import build_learner, grow_learner, restore_learner
from clt.engine.memory import choose_exemplars, with_exemplars
from clt.engine.method import BranchPlan, Method
from clt.engine.optimizer import set_trainable
from clt.engine.phase import Phase
from clt.engine.runtime import Runtime
from clt.engine.step import Stream
from clt.engine.task import Task
from clt.engine.trainer import Trainer
from clt.engine.update import Update
from clt.errors import UserError
from clt.models.folding import frozen_copy
from clt.models.learner import MAIN, Learner
from clt.report.progress import Progress, Status
from clt.store.rolling import Rolling, Saver
from clt.store.task_folder import IN_LEARNER, TaskFolder
from clt.store.tensors import under


@dataclass(frozen=True)
class BranchTraining:
    method: Method
    task: Task
    tasks: list[range]
    branch: BranchPlan
    previous: TaskFolder | None
    base: TaskFolder | None
    """Another run's task 0, whose main phase ended where this one's would."""
    rolling: Rolling
    """Where the task stands. Training starts from there and moves it on."""
    runtime: Runtime
    loader: Loader
    progress: Progress
    saver: Saver
    log_epoch: Callable[[Status], None]

    def run(self) -> None:
        rolling, name = self.rolling, self.branch.name
        learner = self._previous_learner()
        teacher = frozen_copy(learner, self.runtime.dtype) if learner else None
        learner = (
            self._restore(self.tasks, rolling.models[name])
            if name in rolling.models
            else self._begin(learner)
        )
        streams = [Stream(backbone) for backbone in learner.backbones]
        phases = [
            Phase(MAIN, self.branch.schedule, streams, [learner], list(self.method.recipe.data.augment))
        ]
        self.branch.plugins.call("plan_phases", task=self.task, learner=learner, phases=phases)
        _check_names(phases)

        for phase in (phase for phase in phases if not phase.corrective):
            self._train(phase, self.task.samples, learner, teacher)
        if name not in rolling.consolidated:
            self._call("after_task", learner)
            if self.branch.seeds:
                choice = choose_exemplars(self.task, learner, self.branch.plugins, self.loader)
                rolling.exemplars = ranks.from_leader(lambda: choice)  # GPUs may round differently
            rolling.consolidated.append(name)
        ranked = with_exemplars(self.task.samples, rolling.exemplars)
        for phase in (phase for phase in phases if phase.corrective):
            self._train(phase, ranked, learner, teacher)
        self._call("finish_task", learner, exemplars=ranked.keeping(ranked.is_kept))
        rolling.models[name] = learner.state_dict()
        rolling.finished.append(name)

    def _previous_learner(self) -> Learner | None:
        if self.previous is None:
            return None
        return self._restore(self.tasks[:-1], self.previous.model(self.previous.manifest.seeds))

    def _restore(self, tasks: list[range], tensors: dict[str, Tensor]) -> Learner:
        return restore_learner(self.method, self.branch.plugins, self.runtime.device, tasks, tensors)

    def _begin(self, learner: Learner | None) -> Learner:
        plugins, index = self.branch.plugins, self.task.index
        learner = learner or build_learner(self.method, plugins, self.runtime.device, download=not self.base)
        self.task.seeds.seed_torch("head")
        grow_learner(learner, plugins, len(self.task.new), range(index, index + 1))
        self._call("before_task", learner)
        if self.base:
            self._take_main_phase_from(self.base, learner)
        return learner

    def _take_main_phase_from(self, base: TaskFolder, learner: Learner) -> None:
        branch = base.manifest.seeds
        tensors = base.model(branch)
        for backbone in learner.backbones.values():
            backbone.load_state_dict(under(f"{IN_LEARNER}{base.manifest.branches[branch][0]}.", tensors))
        learner.head.load_state_dict(under("head.", tensors))
        learner.parts.load_state_dict(under("parts.", tensors))
        epochs = [each for each in base.history() if (each["branch"], each["phase"]) == (branch, MAIN)]
        self.rolling.history += [
            each | {"branch": self.branch.name, "label": self._label(MAIN)} for each in epochs
        ]

    def _call(self, hook: str, learner: Learner, **arguments: Any) -> None:
        """Each call meets the same modes and generator whether or not the run was resumed."""
        self.task.seeds.seed_torch(hook)
        learner.zero_grad()
        self.branch.plugins.call(hook, task=self.task, learner=learner.eval().requires_grad_(), **arguments)

    def _label(self, phase: str) -> str:
        return ", ".join(
            [f"task {self.task.index}", *(part for part in (self.branch.name, phase) if part != MAIN)]
        )

    def _train(self, phase: Phase, samples: Samples, learner: Learner, teacher: Learner | None) -> None:
        rolling, name = self.rolling, self.branch.name
        first_epoch = rolling.epochs_done(name, phase.name)
        if first_epoch >= phase.schedule.epochs:
            return
        update = Update(self.task, phase, learner, teacher, self.branch.plugins, self.runtime)
        if first_epoch:
            update.optimizer.load(rolling.optimizer)
        trainer = Trainer(
            update, samples, self.task.seeds, self.loader, self.progress, self._label(phase.name)
        )
        for status in trainer.epochs(first_epoch):
            if phase.interlude:
                self._interlude(phase.interlude, status.epoch, samples, update)
            rolling.record_epoch(name, phase.name, status)
            self.saver.end_epoch(rolling, name, learner.state_dict(), update.optimizer.tensors())
            self.log_epoch(status)
            self.progress.end_epoch(status)

    def _interlude(self, phase: Phase, epoch: int, samples: Samples, outer: Update) -> None:
        update = Update(
            self.task, phase, outer.learner, outer.teacher, outer.plugins, self.runtime, may_graph=False
        )
        seeds = self.task.seeds.at(outer.phase.name, epoch)
        list(Trainer(update, samples, seeds, self.loader, Progress(), self._label(phase.name)).epochs(0))
        set_trainable(outer.learner, outer.phase)


def _check_names(phases: list[Phase]) -> None:
    """Checkpoints know a phase by its name, and losses are logged under their stream's."""
    for names in ([phase.name for phase in phases], *([s.name for s in phase.streams] for phase in phases)):
        if len(set(names)) < len(names):
            raise UserError(
                f"The recipe's plugins plan two phases or streams of one name: {', '.join(names)}."
            )
