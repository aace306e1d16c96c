"""Starts and resumes a recipe's run, on one rank or on many."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import cached_property
from pathlib import Path

from clt.data.scenario import task_sizes
from clt.errors import UserError, some
from clt.evaluation.metrics import summarise
from clt.method.building import check_architecture, count_parameters
from clt.method.method import Method
from clt.recipe.loading import LoadedRecipe
from clt.recipe.schema import Recipe
from clt.recipe.tree import Tree
from clt.runtime import distributed
from clt.store.files import write_atomically
from clt.store.folder import SURVEY, newest_first
from clt.store.image_record import IMAGES
from clt.store.run_folder import CHECKPOINT, RunFolder
from clt.training.task import TaskTrainer
from clt.ui.console import under_torchrun
from clt.ui.progress import Progress
from clt.workflows.extending import extend, extended_plan
from clt.workflows.plan import RunPlan, make_plan
from clt.workflows.sharing import WHOLE, first_task_signature, why_not_shared


def start(loaded: LoadedRecipe, out: Path | None, progress: Progress, base: Path | None = None) -> RunFolder:
    """Fills an empty folder, or continues an unfinished run of the same recipe."""
    method = Method(loaded.recipe, loaded.places)
    out = out or distributed.from_leader(lambda: _left_by_earlier_attempt(loaded.name, method.recipe))
    folder = RunFolder(out) if out else None
    if folder:
        distributed.from_leader(
            lambda: _check_usable(folder, method.recipe)
        )  # before a lock file is left in it
    survey, first = distributed.from_leader(
        lambda: (folder.survey(), folder.finished_tasks()) if folder else (None, 0)
    )
    run = RecipeRun(make_plan(method, survey, first), progress)
    donor = run.checked_base(base) if base and not first else None
    target = folder or distributed.from_leader(lambda: RunFolder.named_after(loaded.name))

    def begin() -> None:
        _check_usable(target, method.recipe)
        if target.has_survey() or not target.has_recipe():  # a recipe by itself may be the user's own
            target.write_recipe(method.recipe)

    with _held(target):
        distributed.from_leader(begin)
        run.train(target, donor)
    return target


def resume(
    source: RunFolder,
    loaded: LoadedRecipe,
    progress: Progress,
    task: int | None = None,
    out: Path | None = None,
    possible_base: RunFolder | None = None,
    shared_features: Path | None = None,
) -> RunFolder:
    """Goes on in `source`, or in a new folder on request or where a finished task would be overwritten.

    A recipe with more classes than the run has extends it.
    """
    method, finished = Method(loaded.recipe, loaded.places), source.finished_tasks()
    first = finished if task is None else task
    if not 0 <= first <= finished:
        raise _no_such_start(first, finished - source.metrics()["finished"])
    if method.recipe.data.root is None and not first:
        raise UserError(f"Task 0 of {source.path} came from `clt learn`. Start a new run with that.")
    if task is None and _next_is_delivery(source, method):
        source.refuse_missing_tasks()
    kept = [source.record(index) for index in range(first)]
    for record in kept:
        record.verify_all()
    run = None
    if method.recipe.data.root is not None and not (kept and kept[-1].manifest.delivery):
        progress.note(f"Reading the recipe's data, {method.recipe.data.root}")
        survey, classes = source.survey(), method.recipe.scenario.classes
        if survey and classes and classes != len(survey.classes):
            plan, is_extended = extended_plan(survey, method, classes), True
        else:
            plan, is_extended = make_plan(method, survey, first), False
        run = RecipeRun(plan, progress)
        if task == finished == len(run.plan.tasks):
            raise _no_such_start(first, first - 1)
    if out is None and first < finished:
        out = distributed.from_leader(
            lambda: RunFolder.named_after(f"{source.path.name}-from-task-{first}").path
        )
    folder = RunFolder(out) if out else source
    if out:
        distributed.from_leader(lambda: _check_empty(folder))  # before a lock file is left in it
    with _held(folder):
        if out:
            distributed.from_leader(lambda: _copy(source, folder, method.recipe, first))
        if run and is_extended:
            distributed.from_leader(lambda: extend(folder, plan))
        if run:
            shares = possible_base and not first and not why_not_shared(run.signature, possible_base)
            run.train(folder, possible_base if shares else None, shared_features)
        else:
            progress.note("The run's last tasks came from `clt learn`, which alone can add more.")
            distributed.from_leader(
                lambda: folder.write_metrics(summarise([each.metrics() for each in kept]))
            )
    return folder


def _next_is_delivery(folder: RunFolder, method: Method) -> bool:
    """A recipe's missing task can be trained again, but only the user has a delivery's images."""
    if method.recipe.data.root is None:
        return True
    survey = folder.survey()
    return bool(
        survey and folder.finished_tasks() >= len(task_sizes(len(survey.classes), method.recipe.scenario))
    )


class RecipeRun:
    """A recipe's run, checked and ready to train."""

    def __init__(self, plan: RunPlan, progress: Progress) -> None:
        self.parameters = count_parameters(check_architecture(plan.method, plan.tasks))
        self.plan = plan
        self.progress = progress
        self.images_to_train = [plan.images_to_train(index) for index in range(len(plan.tasks))]
        self.runtime = plan.method.start_runtime(sum(self.images_to_train) // plan.recipe.train.batch_size)
        for note in plan.notes:
            progress.note(note)

    @cached_property
    def signature(self) -> Tree:
        """All that decides task 0. It builds a model, which a run that is past task 0 can do without."""
        return first_task_signature(self.plan, self.runtime)

    def checked_base(self, path: Path) -> RunFolder:
        base = RunFolder.existing(path)
        if reason := why_not_shared(self.signature, base):
            raise UserError(f"Task 0 of {base.path} is not what this run would train: {reason}.")
        return base

    def trainer(self, folder: RunFolder) -> TaskTrainer:
        sequence = self.plan.sequence
        images = int((sequence.train_tasks >= 0).sum() + sequence.test_counts.sum())
        return TaskTrainer(self.plan.method, folder, self.runtime, images, self.progress)

    def train(self, folder: RunFolder, base: RunFolder | None, shared_features: Path | None = None) -> None:
        """Trains the tasks that the folder lacks."""
        plan, trainer, count = self.plan, self.trainer(folder), len(self.plan.tasks)
        trainer.cache.folder = shared_features
        if (folder.path / CHECKPOINT).exists():
            base = None  # its own task 0 is under way

        def prepare() -> int:
            if not folder.has_survey():
                assert plan.record
                folder.write_survey(plan.survey, plan.record)
            if base and WHOLE in self.signature:
                folder.copy_tasks(base, 1)
            return folder.finished_tasks()

        def write_metrics() -> None:
            distributed.from_leader(lambda: folder.write_metrics(summarise(trainer.results, count)))

        first = distributed.from_leader(prepare)
        if 0 < first < count:
            trainer.test.add(*plan.sequence.tested_after(first - 1))
        trainer.catch_up()
        write_metrics()
        if first >= count:
            return
        self.progress.note(f"Training on {self.runtime.describe()}, into {folder.path}")
        if base:
            self.progress.note(f"Task 0 is that of {base.path}")
        with trainer.log.opened():
            for index in range(first, count):
                self.progress.images_later = sum(self.images_to_train[index + 1 :])
                self.progress.tasks_done = (index - first) / (count - first)
                shared = base.task(0) if base and not index else None
                data = plan.task_data(index)
                if trainer.previous:  # a class may have been renamed
                    data = replace(
                        data, names=trainer.previous.manifest.classes + data.names[data.new.start :]
                    )
                trainer.train(data, None if index else self.signature, shared)
                write_metrics()


@contextmanager
def _held(folder: RunFolder) -> Iterator[None]:
    with ExitStack() as stack:
        distributed.from_leader(lambda: stack.enter_context(folder.locked()))
        yield


def _no_such_start(task: int, last: int) -> UserError:
    return UserError(f"Cannot start from task {task} of this run. Valid choices: 0 to {last}.")


def _check_empty(folder: RunFolder) -> None:
    if not folder.is_empty():
        raise UserError(f"{folder.path} is not empty. Choose another --out.")


def _copy(source: RunFolder, folder: RunFolder, recipe: Recipe, tasks: int) -> None:
    _check_empty(folder)
    folder.write_recipe(recipe)
    for name in [IMAGES, SURVEY, *[CHECKPOINT] * (tasks == source.finished_tasks())]:
        if (source.path / name).exists():
            write_atomically(folder.path / name, (source.path / name).read_bytes())
    folder.copy_tasks(source, tasks)


def _check_usable(folder: RunFolder, recipe: Recipe) -> None:
    if folder.is_empty():
        return
    if not folder.has_recipe():
        raise UserError(f"{folder.path} is not empty and holds no run. Choose another --out.")
    if changed := folder.differences_from(recipe):
        raise UserError(
            f"{folder.path} holds a run of another recipe, which differs in {some(changed, 8)}. "
            f"Choose another --out, or continue that run with: clt resume {folder.path}"
        )
    if folder.metrics()["finished"]:
        raise UserError(f"{folder.path} holds this run, finished. Choose another --out to train it again.")


def _left_by_earlier_attempt(name: str, recipe: Recipe) -> Path | None:
    """torchrun and Slurm restart a job by repeating its command, which should not start it over."""
    if not (under_torchrun() or int(os.environ.get("SLURM_RESTART_COUNT", 0))):
        return None
    for path in (path for path in newest_first() if path.name.startswith(f"{name}-")):
        folder = RunFolder(path)
        is_same = folder.has_recipe() and folder.settings()["data"]["root"] == recipe.data.root
        if is_same and not folder.differences_from(recipe) and not folder.metrics()["finished"]:
            return path
    return None
