"""Runs a plan's tasks, one after the other, into a run folder."""

from importlib.metadata import version

from clt.data.decoding import encode
from clt.data.samples import Samples
from clt.data.scenario import images_of
from clt.engine.branch import BranchTraining
from clt.engine.building import restore_learner
from clt.engine.evaluation import check_data, load_test_images, make_loader, score_task
from clt.engine.inference import Inference
from clt.engine.memory import new_exemplars
from clt.engine.plan import Plan
from clt.engine.runtime import start_runtime
from clt.engine.task import Task
from clt.models.learner import Learner
from clt.randomness import Seeds
from clt.report.progress import Progress
from clt.store.manifest import Manifest
from clt.store.rolling import Rolling, SaveClock
from clt.store.run_folder import RunFolder
from clt.store.task_folder import Exemplars, TaskFolder

RECORDED_PACKAGES = ("torch", "torchvision", "timm", "numpy", "pillow")


class Sequence:
    def __init__(self, plan: Plan, progress: Progress) -> None:
        self.plan = plan
        self.progress = progress
        self.images_to_train = [plan.images_to_train(index) for index in range(len(plan.branches))]
        self.runtime = start_runtime(plan.recipe, sum(self.images_to_train) // plan.recipe.train.batch_size)
        self.loader = make_loader(plan, self.runtime)
        self.inference = Inference(self.loader, self.runtime)
        self.clock = SaveClock(plan.recipe.checkpoint.every_seconds)
        packages = [entry.dist for entry in plan.branches[0][0].plugins.entries.values() if entry.dist]
        self.versions = {name: version(name) for name in ("clt", *RECORDED_PACKAGES)}
        self.versions |= {package.name: package.version for package in packages}

    def run(self, folder: RunFolder) -> None:
        """Trains the tasks that the folder lacks."""
        first, count = folder.finished_tasks(), len(self.plan.branches)
        previous = folder.task(first - 1) if first else None
        if previous:
            check_data(self.plan, previous, ("train", "test"))
        results = [folder.task(index).metrics() for index in range(first)]
        folder.write_metrics(results, count)
        if first == count:
            return
        self.progress.note(f"Training on {self.runtime.describe()}, into {folder.path}")
        nothing = self.loader.samples(*images_of(self.plan.sequence.test, range(0)))
        memory, test = nothing, load_test_images(self.plan, self.loader, range(first)) if first else nothing
        for index in range(first):
            memory = self._remember(memory, folder.task(index))
        for index in range(first, count):
            task = self.task(index, memory)
            test += load_test_images(self.plan, self.loader, range(index, index + 1))
            rolling = folder.rolling(index)
            learners = self._train(task, previous, rolling)
            results.append(score_task(self.plan, index, learners, test, self.inference))
            previous = folder.add_task(
                self._manifest(task, learners),
                {name: learner.state_dict() for name, learner in learners.items()},
                self._exemplars(task, rolling),
                results[-1],
                rolling.history,
            )
            self.clock.restart()
            folder.write_metrics(results, count)
            self.progress.end_task(results[-1])
            memory = self._remember(memory, previous)

    def task(self, index: int, memory: Samples) -> Task:
        sequence = self.plan.sequence
        new = sequence.tasks[index]
        samples = memory + self.loader.samples(*images_of(sequence.train, new))
        names, seeds = sequence.classes[: new.stop], Seeds((self.plan.recipe.seed, index))
        return Task(
            index,
            range(new.start),
            new,
            names,
            samples,
            self.plan.quota(index),
            seeds,
            self.inference.features,
        )

    def _train(self, task: Task, previous: TaskFolder | None, rolling: Rolling) -> dict[str, Learner]:
        recipe, learners = self.plan.recipe, {}
        if rolling.history:
            last = rolling.history[-1]
            self.progress.note(f"Continuing after epoch {last['epoch'] + 1} of {last['label']}.")
        for position, branch in enumerate(self.plan.branches[task.index]):
            if branch.trained_as not in rolling.finished:
                later = self.plan.images_to_train(task.index, position + 1)
                self.progress.images_later = later + sum(self.images_to_train[task.index + 1 :])
                context = (self.runtime, self.loader, self.progress, self.clock)
                BranchTraining(recipe, task, branch, previous, rolling, *context).run()
            tensors = rolling.models[branch.trained_as]
            learners[branch.name] = restore_learner(
                recipe, branch.plugins, self.runtime.device, task.new, tensors
            )
        return learners

    def _remember(self, memory: Samples, saved: TaskFolder) -> Samples:
        """Exemplars come from the run's own files, so the originals may go."""
        memory += self.loader.samples(*saved.exemplars())
        return memory.keeping(memory.ranks < self.plan.quota(saved.manifest.task))

    def _exemplars(self, task: Task, rolling: Rolling) -> Exemplars:
        kept = new_exemplars(task.samples, rolling.ranks)
        return Exemplars([encode(image) for image in kept.images], kept.labels, kept.ranks)

    def _manifest(self, task: Task, learners: dict[str, Learner]) -> Manifest:
        sequence, branches = self.plan.sequence, self.plan.branches[task.index]
        counts = {"train": sequence.train_counts, "test": sequence.test_counts}
        return Manifest(
            task=task.index,
            classes=task.names,
            new_classes=len(task.new),
            images={split: each[: task.new.stop].tolist() for split, each in counts.items()},
            preprocessing=self.plan.recipe.data.model_dump(include={"image_size", "mean", "std"}),
            branches={name: list(learner.backbones) for name, learner in learners.items()},
            seeds=next(branch.name for branch in branches if branch.seeds),
            answers=next(branch.name for branch in branches if branch.answers),
            exemplars_per_class=task.quota,
            hardware=self.runtime.describe(),
            versions=self.versions,
        )
