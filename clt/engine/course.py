"""Teaches one task after another into a run folder, whether a recipe or a delivery brings them."""

import time
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from importlib.metadata import version
from typing import Any, Literal

import numpy as np
import torch

from clt import ranks
from clt.data.dataset import Labelled
from clt.data.decoding import encode
from clt.data.lesson import Lesson
from clt.data.loader import Loader
from clt.engine.branch import BranchTraining
from clt.engine.building import count_parameters, restore_learner
from clt.engine.classifier import Classifier
from clt.engine.evaluation import Score, score_task, task_entry
from clt.engine.held_out import HeldOut
from clt.engine.inference import Inference
from clt.engine.memory import remembering, with_exemplars
from clt.engine.method import Method
from clt.engine.runtime import Runtime
from clt.engine.task import Task
from clt.errors import CltError
from clt.hookspecs import Log
from clt.randomness import Seeds
from clt.recipe.tree import flattened
from clt.report.progress import Progress, Status
from clt.store.files import json_bytes
from clt.store.records import Manifest
from clt.store.rolling import Rolling, Saver, refuse_diverged
from clt.store.run_folder import ROLLING, RunFolder
from clt.store.task_folder import CALIBRATION, MEMORY, TEST, TaskFolder, image_file, model_files
from clt.store.task_record import CONFUSION, HISTORY, METRICS, SEEN, write_task
from clt.store.tensors import tensor_bytes

RECORDED_PACKAGES = ("clt", "torch", "torchvision", "timm", "numpy", "pillow")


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
        self.versions = {name: version(name) for name in RECORDED_PACKAGES}
        self.versions |= {source.package: source.version for source in method.plugins.sources.values()}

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
        earlier_seconds = sum(
            epoch["seconds"] for epoch in rolling.history or (base.history() if base else [])
        )
        saver = Saver(path, self.method.recipe.checkpoint.every_seconds)
        try:
            classifiers = self._train(task, tasks, rolling, saver, base)
            self.test.add(lesson.test)
            self.calibration.add(lesson.calibration)
            scores = score_task(
                self.method.branches(task.index), classifiers, tasks, self.test, self.calibration
            )
            seconds = earlier_seconds + time.monotonic() - started
            manifest = self._manifest(lesson, tasks, classifiers, scores, rolling, seconds, origin)
            files = self._files(task, lesson, tasks, classifiers, scores, rolling)
            ranks.from_leader(lambda: write_task(self.folder.task_path(task.index), manifest, files))
        except BaseException:
            with suppress(OSError, CltError):  # the error on its way says more
                saver.save()
            raise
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

    def _manifest(
        self,
        lesson: Lesson,
        tasks: list[range],
        classifiers: Mapping[str, Classifier],
        scores: Mapping[str, Score],
        rolling: Rolling,
        seconds: float,
        origin: dict[str, Any] | None,
    ) -> Manifest:
        branches, before = self.method.branches(len(tasks) - 1), self.previous and self.previous.manifest
        answers = next(branch.name for branch in branches if branch.answers)
        return Manifest(
            classes=lesson.names,
            task_sizes=[len(labels) for labels in tasks],
            delivery=lesson.delivery,
            preprocessing=self.method.recipe.data.model_dump(
                include={"image_size", "centre_crop", "mean", "std"}
            ),
            branches={name: list(each.learner.backbones) for name, each in classifiers.items()},
            seeds=branches[0].name,
            answers=answers,
            temperatures={name: each.temperature for name, each in scores.items() if each.temperature},
            exemplars_per_class=self.method.quota(len(lesson.names)),
            parameters=count_parameters(classifiers[answers].learner),
            epochs=len(rolling.history) + (before.epochs if before else 0),
            seconds=round(seconds + (before.seconds if before else 0), 2),
            origin=origin,
            hardware=self.runtime.describe(),
            versions=self.versions,
        )

    def _files(
        self,
        task: Task,
        lesson: Lesson,
        tasks: list[range],
        classifiers: Mapping[str, Classifier],
        scores: Mapping[str, Score],
        rolling: Rolling,
    ) -> Iterator[tuple[str, bytes]]:
        for name, each in classifiers.items():
            yield from model_files(name, list(each.learner.backbones), each.learner.state_dict())
        ranked = with_exemplars(task.samples, rolling.exemplars)
        kept = ranked.keeping(ranked.is_kept & np.isin(ranked.labels, task.taught))
        yield (
            MEMORY,
            image_file(list(map(encode, kept.images)), kept.labels, {"ranks": torch.from_numpy(kept.ranks)}),
        )
        if count := len(lesson.calibration.labels):
            yield CALIBRATION, self.calibration.file_of_last(count)
        if lesson.delivery and (count := len(lesson.test.labels)):
            yield TEST, self.test.file_of_last(count)
        if lesson.identities is not None:
            yield SEEN, tensor_bytes({"identities": torch.from_numpy(lesson.identities)})
        yield METRICS, json_bytes(task_entry(tasks, scores))
        yield HISTORY, json_bytes(rolling.history)
        yield CONFUSION, json_bytes(scores[""].confusion, indent=None)
