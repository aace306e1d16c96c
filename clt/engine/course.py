"""Teaches one task after another into a run folder, whether a recipe or a delivery brings them."""

import time
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from typing import Any, Literal

from clt import ranks
from clt.data.dataset import Labelled
from clt.data.lesson import Lesson
from clt.data.loader import Loader
from clt.engine.branch import BranchTraining
from clt.engine.building import restore_learner
from clt.engine.classifier import Classifier
from clt.engine.evaluation import score_task
from clt.engine.held_out import HeldOut
from clt.engine.inference import Inference
from clt.engine.memory import remembering
from clt.engine.method import Method
from clt.engine.recording import FinishedTask
from clt.engine.runtime import Runtime
from clt.engine.task import Task
from clt.hookspecs import Log
from clt.randomness import Seeds
from clt.recipe.tree import flattened
from clt.report.progress import Progress, Status
from clt.store.rolling import Rolling, Saver, refuse_diverged
from clt.store.run_folder import ROLLING, RunFolder
from clt.store.task_folder import CALIBRATION, TEST, TaskFolder
from clt.store.task_record import write_task


class Course:
    def __init__(
        self, method: Method, folder: RunFolder, runtime: Runtime, images: int, progress: Progress
    ) -> None:
        """`images` is about how many there will be in all."""
        self.method = method
        self.folder = folder
        self.runtime = runtime
        self.progress = progress
        self.loader = Loader(method.recipe.data, runtime.device, runtime.workers, images)
        self.inference = Inference(self.loader, runtime)
        self.memory = self.loader.nothing()
        self.test, self.calibration = HeldOut(self.inference), HeldOut(self.inference)
        self.previous: TaskFolder | None = None
        self.results: list[dict[str, Any]] = []
        self.logs: list[Log] = []

    def catch_up(self, recipe_test: Labelled | None) -> None:
        """Takes up the folder's finished tasks, and the test images that the recipe's data has for them."""
        if recipe_test:
            self.test.add(recipe_test)
        for index in range(self.folder.finished_tasks()):
            self._take_up(saved := self.folder.task(index))
            self.test.add_stored(saved, TEST)
            self.calibration.add_stored(saved, CALIBRATION)

    @contextmanager
    def logging(self) -> Iterator[None]:
        arguments = {"folder": self.folder.path, "settings": self.method.recipe.model_dump(mode="json")}
        with ExitStack() as stack:
            if ranks.rank() == 0:
                self.logs = [
                    stack.enter_context(log) for log in self.method.plugins.call("open_log", **arguments)
                ]
            yield

    def task(self, lesson: Lesson) -> Task:
        index, samples = len(self.results), self.memory + self.loader.samples(*lesson.train)
        quota, seeds = self.method.quota(len(lesson.names)), Seeds((self.method.recipe.seed, index))
        return Task(
            index, range(lesson.new.start), lesson.new, lesson.names, samples, quota, seeds, self.inference
        )

    def teach(
        self, lesson: Lesson, origin: dict[str, Any] | None = None, base: TaskFolder | None = None
    ) -> None:
        """A delivery's task leaves no checkpoint on its way, so the run stays as it was until the end."""
        started, task = time.monotonic(), self.task(lesson)
        tasks = [*(self.previous.manifest.tasks if self.previous else []), task.new]
        path = None if lesson.delivery else self.folder.path / ROLLING
        rolling = Rolling.open(path, task.index) if path else Rolling(task.index)
        started -= sum(epoch["seconds"] for epoch in rolling.history or (base.history() if base else []))
        with Saver(path, self.method.recipe.checkpoint.every_seconds) as saver:
            classifiers = self._train(task, tasks, rolling, saver, base)
            self.test.add(lesson.test)
            self.calibration.add(lesson.calibration)
            branches, before = (
                self.method.branches(task.index),
                self.previous.manifest if self.previous else None,
            )
            scores = score_task(branches, classifiers, tasks, self.test, self.calibration)
            finished = FinishedTask(self.method, lesson, task, tasks, rolling, classifiers, scores)
            manifest = finished.manifest(before, time.monotonic() - started, self.runtime.describe(), origin)
            files = finished.files(self.test, self.calibration)
            ranks.from_leader(lambda: write_task(self.folder.task_path(task.index), manifest, files))
        if path and ranks.rank() == 0:
            path.unlink(missing_ok=True)
        self._take_up(self.folder.task(task.index))
        self._log("task", task.index, flattened(self.results[-1]))
        self.progress.end_task(self.results[-1])

    def _take_up(self, saved: TaskFolder) -> None:
        self.previous, self.memory = saved, remembering(self.memory, saved, self.loader)
        self.results.append(saved.metrics())

    def _train(
        self, task: Task, tasks: list[range], rolling: Rolling, saver: Saver, base: TaskFolder | None
    ) -> dict[str, Classifier]:
        def log_epoch(status: Status) -> None:
            done = len(rolling.history) + (self.previous.manifest.epochs if self.previous else 0)
            place = status.label.partition(", ")[2].replace(", ", "/") or "main"
            losses = {f"{place}/{name}": value for name, value in status.losses.items()}
            self._log("epoch", done, losses | {"images_per_second": status.images / status.seconds})

        if rolling.history:
            last = rolling.history[-1]
            self.progress.note(f"Continuing after epoch {last['epoch'] + 1} of {last['label']}.")
        branches, later, classifiers = self.method.branches(task.index), self.progress.images_later, {}
        for position, branch in enumerate(branches):
            if branch.trained_as not in rolling.finished:
                epochs = sum(
                    each.schedule.epochs for each in branches[position + 1 :] if each.trained_as == each.name
                )
                self.progress.images_later = later + epochs * len(task.samples)
                context = (self.runtime, self.loader, self.progress, saver, log_epoch)
                BranchTraining(self.method, task, tasks, branch, self.previous, base, rolling, *context).run()
            refuse_diverged(task.index, tensors := rolling.models[branch.trained_as])
            learner = restore_learner(self.method, branch.plugins, self.runtime.device, tasks, tensors)
            classifiers[branch.name] = Classifier(learner, branch.plugins)
        return classifiers

    def _log(self, axis: Literal["epoch", "task"], position: int, values: Mapping[str, Any]) -> None:
        for log in self.logs:
            log(axis, position, {name: value for name, value in values.items() if isinstance(value, float)})
