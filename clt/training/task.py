"""Trains one task after another into a run folder, whether a recipe or a delivery brings them."""

import time
from collections.abc import Mapping
from functools import partial
from typing import Any

from torch import Tensor

from clt.core.task import Task
from clt.data.loader import Loader
from clt.evaluation.classifier import Classifier
from clt.evaluation.familiarity import from_exemplars
from clt.evaluation.feature_cache import FeatureCache
from clt.evaluation.held_out import HeldOut
from clt.evaluation.inference import Inference, inference_dtype
from clt.evaluation.metrics import Metrics, by_domain
from clt.evaluation.scores import score, score_task
from clt.method.building import restore_learner
from clt.method.method import Method
from clt.method.plugins import Plugins
from clt.models.learner import Learner, observing
from clt.recipe.tree import flattened
from clt.runtime import distributed
from clt.runtime.device import Runtime
from clt.runtime.randomness import Seeds
from clt.store.checkpoint import Saver, TaskCheckpoint, refuse_diverged
from clt.store.run_folder import CHECKPOINT, RunFolder
from clt.store.task_folder import CALIBRATION, TEST, TaskFolder
from clt.store.task_record import write_task
from clt.training.branch import BranchTrainer
from clt.training.context import TaskContext
from clt.training.exemplars import remembering, with_exemplars
from clt.training.logs import RunLog
from clt.training.recording import FinishedTask, plugin_files_so_far
from clt.training.stream import OnlineStream
from clt.training.task_data import TaskData
from clt.ui.progress import Progress


class TaskTrainer:
    def __init__(
        self, method: Method, folder: RunFolder, runtime: Runtime, images: int, progress: Progress
    ) -> None:
        """`images` is about how many there will be in all."""
        self.method = method
        self.folder = folder
        self.runtime = runtime
        self.progress = progress
        self.cache = FeatureCache()
        self.loader = Loader(method.recipe.data, runtime.device, runtime.workers, images)
        dtype = inference_dtype(method, runtime, folder)
        self.inference = Inference(self.loader, runtime, dtype, self.cache, progress)
        self.memory = self.loader.nothing()
        self.test, self.calibration = HeldOut(self.inference), HeldOut(self.inference)
        self.previous: TaskFolder | None = None
        self.results: list[dict[str, Any]] = []
        self.log = RunLog(method, folder)

    def catch_up(self) -> None:
        """Takes up the folder's finished tasks. The recipe's test images for them must be in `test`."""
        for index in range(self.folder.finished_tasks()):
            self._take_up(saved := self.folder.task(index))
            self.test.add_stored(saved, TEST)
            self.calibration.add_stored(saved, CALIBRATION)

    def task(self, data: TaskData) -> Task:
        index, samples = len(self.results), self.memory + self.loader.samples(*data.train)
        quota, seeds = self.method.quota(len(data.names)), Seeds((self.method.recipe.seed, index))
        return Task(
            index,
            range(data.new.start),
            data.new,
            data.names,
            samples,
            quota,
            seeds,
            self.inference.mean_features,
            self.method.recipe.scenario.online,
        )

    def train(
        self, data: TaskData, first_task: dict[str, Any] | None = None, base: TaskFolder | None = None
    ) -> None:
        """Trains, scores and saves the next task.

        A delivery leaves no checkpoint on its way, so that the run stays as it was until the end.
        """
        started, task, before = time.monotonic(), self.task(data), self.previous and self.previous.manifest
        path = None if data.delivery else self.folder.path / CHECKPOINT
        checkpoint = TaskCheckpoint.open(path, task.index) if path else TaskCheckpoint(task.index)
        started -= sum(epoch["seconds"] for epoch in checkpoint.history or (base.history() if base else []))
        epochs = before.epochs if before else 0
        self.cache.is_open = not (epochs or checkpoint.history or (base and base.manifest.epochs))

        def log_epoch(values: Mapping[str, float]) -> None:
            self.cache.is_open = False
            self.log("epoch", epochs + len(checkpoint.history), values)

        with Saver(path, self.method.recipe.checkpoint.every_seconds) as saver:
            head_rows, stream = [*(before.tasks if before else []), task.new], self._stream(task)
            context = TaskContext(
                method=self.method,
                runtime=self.runtime,
                loader=self.loader,
                progress=self.progress,
                task=task,
                head_rows=head_rows,
                previous=self.previous,
                base=base,
                checkpoint=checkpoint,
                saver=saver,
                log_epoch=log_epoch,
                stream=stream,
                score_midway=partial(self._score_midway, head_rows) if stream else None,
            )
            self.test.add(data.test, task.index)
            classifiers, frozen = _train_branches(context)
            self.calibration.add(data.calibration, task.index)
            branches = self.method.branches(task.index)
            scores = score_task(branches, classifiers, context.head_rows, self.test, self.calibration)
            answers = next(branch for branch in branches if branch.answers)
            classifier, ranked = classifiers[answers.name], with_exemplars(task.samples, checkpoint.exemplars)
            finished = FinishedTask(
                context=context,
                data=data,
                classifiers=classifiers,
                frozen=frozen,
                answers=answers.name,
                scores=scores,
                test=self.test,
                calibration=self.calibration,
                familiarity=from_exemplars(classifier.learner, ranked, self.calibration),
                scenario_figures=self._scenario_figures(
                    context, data, classifier, answers.trained_as, scores[""].metrics
                ),
            )
            manifest = finished.manifest(time.monotonic() - started, first_task)
            files = finished.files()
            distributed.from_leader(lambda: write_task(self.folder.task_path(task.index), manifest, files))
        if path and distributed.rank() == 0:
            path.unlink(missing_ok=True)
        self._take_up(self.folder.task(task.index))
        self.log("task", task.index, flattened(self.results[-1]))
        self.progress.end_task(self.results[-1])

    def _stream(self, task: Task) -> OnlineStream | None:
        seen = self.previous.manifest.streamed if self.previous else 0
        return OnlineStream(task.samples, task.quota, seen, task.seeds) if task.online else None

    def _score_midway(self, head_rows: list[range], learner: Learner, plugins: Plugins) -> float | None:
        if not plugins.answers_midway:
            return None
        with observing(learner):
            accuracy = score(Classifier(learner, plugins), head_rows, self.test)[None].metrics["accuracy"]
        self.test.forget_features()
        return accuracy

    def _scenario_figures(
        self, context: TaskContext, data: TaskData, classifier: Classifier, branch: str, result: Metrics
    ) -> Metrics:
        figures = by_domain(self.method.recipe.scenario.domains, result)
        if data.next_domain and len(data.next_domain.labels):
            (images := HeldOut(self.inference)).add(data.next_domain, 0)
            figures["next_domain"] = score(classifier, context.head_rows, images)[None].metrics["accuracy"]
        epochs = [each for each in context.checkpoint.history if each["branch"] == branch]
        midway = [each["accuracy"] for each in epochs if "accuracy" in each]
        if context.stream and epochs and None not in midway:
            figures["anytime"] = [*midway, result["accuracy"]]
        return figures

    def _take_up(self, saved: TaskFolder) -> None:
        self.previous, self.memory = saved, remembering(self.memory, saved, self.loader)
        self.results.append(saved.metrics())


def _train_branches(context: TaskContext) -> tuple[dict[str, Classifier], dict[str, Tensor]]:
    """Returns each branch's classifier, and the pretrained weights that no task has changed."""
    task, checkpoint, progress = context.task, context.checkpoint, context.progress
    if checkpoint.history:
        last = checkpoint.history[-1]
        progress.note(f"Continuing after epoch {last['epoch'] + 1} of {last['label']}.")
    earlier, now = plugin_files_so_far(context), context.method.plugins.file_versions
    if earlier and now - earlier:
        progress.note("Note: a plugin's file has been edited since this run began. The run records that.")
    checkpoint.plugin_files = sorted({*checkpoint.plugin_files, *now})
    branches, later, classifiers = context.method.branches(task.index), progress.images_later, {}
    frozen: dict[str, Tensor] = {}
    own = int((~task.samples.is_memory).sum())
    for position, branch in enumerate(branches):
        if branch.trained_as not in checkpoint.finished:
            waiting = (each for each in branches[position + 1 :] if each.trained_as == each.name)
            progress.images_later = later + sum(
                context.method.images_shown(each.schedule, own, len(task.samples) - own) for each in waiting
            )
            checkpoint.models[branch.name], frozen = BranchTrainer(context, branch).run()
            checkpoint.finished.append(branch.name)
        refuse_diverged(task.index, tensors := checkpoint.models[branch.trained_as])
        learner = restore_learner(
            context.method, branch.plugins, context.runtime.device, context.head_rows, tensors
        )
        classifiers[branch.name] = Classifier(learner, branch.plugins)
    return classifiers, frozen
