"""Trains one branch of one task: its hooks and its phases, in order."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import torch
from torch import Tensor

from clt.core.phase import Phase
from clt.core.step import Stream
from clt.data.samples import Samples
from clt.errors import UserError
from clt.method.building import (
    build_learner,
    drop_parts,
    grow_learner,
    load_tensors,
    parts_in,
    shaped_learner,
)
from clt.method.method import BranchSettings
from clt.models import MAIN
from clt.models.backbone import Backbone
from clt.models.folding import frozen_copy
from clt.models.learner import Learner
from clt.runtime import distributed
from clt.store.task_folder import IN_LEARNER, TaskFolder
from clt.store.tensors import under
from clt.training.context import TaskContext
from clt.training.exemplars import choose_exemplars, with_exemplars
from clt.training.optimizer import set_trainable, untrained_tensors
from clt.training.phase import PhaseTrainer
from clt.training.stream import OnlineStream
from clt.training.update import Update
from clt.ui.progress import Progress


class Trained(NamedTuple):
    tensors: dict[str, Tensor]
    frozen: dict[str, Tensor]
    """The backbone's pretrained weights that no task has changed."""


@dataclass(frozen=True)
class BranchTrainer:
    context: TaskContext
    branch: BranchSettings

    def run(self) -> Trained:
        """Goes on from where the task's checkpoint stands."""
        context, name = self.context, self.branch.name
        task, checkpoint = context.task, context.checkpoint
        learner, teacher = self._previous_learners()
        if name in checkpoint.models:
            learner, dropped = self._continue(learner, checkpoint.models[name])
        else:
            learner, dropped = self._begin(learner), set()
        phases = self._plan_phases(learner)
        drop_parts(learner, dropped)
        for phase in (phase for phase in phases if not phase.corrective):
            self._train(phase, task.samples, learner, teacher)
        if name not in checkpoint.consolidated:
            self._call("after_task", learner)
            if self.branch.continues:
                earlier_domains = task.index * bool(context.method.recipe.scenario.domains)
                choice = (
                    {"ranks": torch.from_numpy(context.stream.final_ranks())}
                    if context.stream
                    else choose_exemplars(task, learner, self.branch.plugins, context.loader, earlier_domains)
                )
                checkpoint.exemplars = distributed.from_leader(lambda: choice)  # GPUs may round differently
            checkpoint.consolidated.append(name)
        ranked = with_exemplars(task.samples, checkpoint.exemplars)
        for phase in (phase for phase in phases if phase.corrective):
            self._train(phase, ranked, learner, teacher)
        self._call("finish_task", learner, exemplars=ranked.keeping(ranked.is_kept))
        backbone = next(iter(learner.backbones.values()))
        is_as_published = backbone.pretrained and not (context.previous and context.previous.manifest.epochs)
        return Trained(
            learner.state_dict(), untrained_tensors(learner, backbone, phases) if is_as_published else {}
        )

    def _previous_learners(self) -> tuple[Learner | None, Learner | None]:
        """The last task's model, with fresh parts where it dropped some, and the teacher."""
        if (previous := self.context.previous) is None:
            return None, None
        learner = self._shaped(previous.manifest.tasks)
        dropped = load_tensors(learner, previous.model(previous.manifest.continues))
        learner.unlock_others()
        drop_parts(teacher := frozen_copy(learner, self.context.runtime.dtype), dropped)
        return learner, teacher

    def _shaped(self, head_rows: list[range]) -> Learner:
        return shaped_learner(
            self.context.method, self.branch.plugins, self.context.runtime.device, head_rows
        )

    def _continue(self, previous: Learner | None, tensors: dict[str, Tensor]) -> tuple[Learner, set[str]]:
        """The checkpoint's model, and the parts that it had dropped by then."""
        learner = self._shaped(self.context.head_rows)
        if parts_in(tensors) != parts_in(learner.state_dict()):  # a hook has made or dropped some
            learner = self._begin(previous)
        return learner, load_tensors(learner, tensors)

    def _begin(self, learner: Learner | None) -> Learner:
        context, task, plugins = self.context, self.context.task, self.branch.plugins
        learner = learner or build_learner(
            context.method, plugins, context.runtime.device, download=not context.base
        )
        if not task.index:
            self._fit_backbones(learner)
        task.seeds.seed_torch("head")
        grow_learner(learner, plugins, len(task.new), task.index)
        learner.remember_locked()
        self._call("before_task", learner)
        if context.base:
            self._take_main_phase_from(context.base, learner)
        return learner

    def _fit_backbones(self, learner: Learner) -> None:
        task = self.context.task
        for backbone in (each for each in learner.networks.modules() if isinstance(each, Backbone)):
            if backbone.images_to_fit:
                rows = task.seeds.generator("fit").permutation(len(task.samples))[: backbone.images_to_fit]
                views = self.context.loader.decode_all([task.samples.images[row] for row in rows])
                backbone.fit(learner.normalised(views.permute(0, 3, 1, 2)))

    def _take_main_phase_from(self, base: TaskFolder, learner: Learner) -> None:
        branch = base.manifest.continues
        tensors = base.model(branch)
        for backbone in learner.backbones.values():
            backbone.load_state_dict(under(f"{IN_LEARNER}{base.manifest.branches[branch][0]}.", tensors))
        learner.head.load_state_dict(under("head.", tensors))
        learner.parts.load_state_dict(under("parts.", tensors), strict=False)
        epochs = [each for each in base.history() if (each["branch"], each["phase"]) == (branch, MAIN)]
        self.context.checkpoint.history += [
            each | {"branch": self.branch.name, "label": self._label(MAIN)} for each in epochs
        ]

    def _plan_phases(self, learner: Learner) -> list[Phase]:
        streams = [Stream(backbone) for backbone in learner.backbones]
        augmenters = list(self.context.method.recipe.data.augment)
        phases = [Phase(MAIN, self.branch.schedule, streams, [learner], augmenters)]
        self._call("plan_phases", learner, phases=phases)
        # Checkpoints know a phase by its name, and losses are logged under their stream's.
        for names in ([phase.name for phase in phases], *([s.name for s in p.streams] for p in phases)):
            if len(set(names)) < len(names):
                raise UserError(
                    f"The recipe's plugins plan two phases or streams of one name: {', '.join(names)}."
                )
        if stream := self.context.stream:
            self._make_online(phases, stream)
        return phases

    def _make_online(self, phases: list[Phase], stream: OnlineStream) -> None:
        """The main phase becomes one pass, in parts. The others may see only the reservoir."""
        main, *others = phases
        ranked = replace(stream.samples, ranks=stream.final_ranks())
        again = [
            each for each in others if (~ranked.is_kept & (each.keep(ranked) if each.keep else True)).any()
        ]
        for phase in [main] if main.keep or main.interlude else again:
            raise UserError(f"The recipe cannot learn online: its phase '{phase.name}' is no single pass.")
        parts = min(self.context.method.recipe.scenario.evaluations, stream.batches(main.schedule.batch_size))
        main.schedule = main.schedule.with_changes(epochs=parts if main.schedule.epochs else 0)

    def _call(self, hook: str, learner: Learner, **arguments: Any) -> None:
        """Calls a hook with the same modes and generator, whether or not the run was resumed."""
        task = self.context.task
        task.seeds.seed_torch(hook)
        learner.zero_grad()
        learner.eval().unlock_others()
        self.branch.plugins.call(hook, task=task, learner=learner, **arguments)
        learner.remember_locked()

    def _place(self, phase: str) -> list[str]:
        return [part for part in (self.branch.name, phase) if part != MAIN]

    def _label(self, phase: str) -> str:
        return ", ".join([f"task {self.context.task.index}", *self._place(phase)])

    def _train(self, phase: Phase, samples: Samples, learner: Learner, teacher: Learner | None) -> None:
        context, name = self.context, self.branch.name
        checkpoint, place = context.checkpoint, "/".join(self._place(phase.name)) or MAIN
        first_epoch = checkpoint.epochs_done(name, phase.name)
        if first_epoch >= phase.schedule.epochs:
            return
        update = Update(context, self.branch.plugins, phase, learner, teacher)
        if first_epoch:
            update.optimizer.load(checkpoint.optimizer)
        trainer = PhaseTrainer(context, update, samples, context.task.seeds, self._label(phase.name))
        trained = phase.learns * sum(each.numel() for each in update.optimizer.parameters.values())
        for status in trainer.epochs(first_epoch):
            if phase.interlude:
                self._interlude(phase.interlude, status.epoch, samples, update)
            checkpoint.record_epoch(name, phase.name, status, trained)
            if context.score_midway and phase.name == MAIN and status.epoch + 1 < status.epochs:
                checkpoint.history[-1]["accuracy"] = context.score_midway(learner, self.branch.plugins)
            context.saver.end_epoch(checkpoint, name, learner.state_dict(), update.optimizer.tensors())
            losses = {f"{place}/{term}": value for term, value in status.losses.items()}
            context.log_epoch(losses | {"images_per_second": status.images / status.seconds})
            context.progress.end_epoch(status)

    def _interlude(self, phase: Phase, epoch: int, samples: Samples, outer: Update) -> None:
        quiet = replace(self.context, progress=Progress())
        update = Update(quiet, outer.plugins, phase, outer.learner, outer.teacher, may_graph=False)
        seeds = quiet.task.seeds.at(outer.phase.name, epoch)
        list(PhaseTrainer(quiet, update, samples, seeds, self._label(phase.name)).epochs(0))
        set_trainable(outer.learner, outer.phase)
