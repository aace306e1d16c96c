"""Loads a plan's test images and scores a task's models on them."""

from collections.abc import Mapping
from typing import Any

from clt.data.loader import Loader
from clt.data.samples import Samples
from clt.data.scenario import images_of
from clt.engine.inference import Inference
from clt.engine.plan import Plan
from clt.engine.runtime import Runtime
from clt.errors import UserError
from clt.models.learner import MAIN, Learner
from clt.report.metrics import Metrics
from clt.store.task_folder import TaskFolder, qualified


def make_loader(plan: Plan, runtime: Runtime) -> Loader:
    images = int(plan.sequence.train_counts.sum() + plan.sequence.test_counts.sum())
    return Loader(plan.recipe.data, runtime.device, runtime.workers, images)


def score_task(
    plan: Plan, index: int, learners: Mapping[str, Learner], test: Samples, inference: Inference
) -> dict[str, Any]:
    """A task's entry in metrics.json."""
    tasks = plan.sequence.tasks[: index + 1]
    entry: dict[str, Any] = {"task": index, "classes": tasks[-1].stop}
    scored: dict[str, dict[str | None, Metrics]] = {}
    branches: dict[str, Metrics] = {}
    for branch in plan.branches[index]:
        if branch.trained_as not in scored:
            scored[branch.trained_as] = inference.evaluate(learners[branch.name], test, tasks)
        scores = scored[branch.trained_as]
        if branch.name != MAIN:
            branches[branch.name] = scores[None]
        branches |= {qualified(branch.name, name): each for name, each in scores.items() if name}
        if branch.answers:
            entry |= scores[None]
    return entry | {"branches": branches}


def check_data(plan: Plan, saved: TaskFolder, splits: tuple[str, ...]) -> None:
    """Refuses data whose classes or image counts are not those that the run was trained on."""
    sequence, manifest = plan.sequence, saved.manifest
    found = {"train": sequence.train_counts, "test": sequence.test_counts}
    advice = "Pass --data with the run's own data, or start a new run."
    for label, name in enumerate(manifest.classes):
        if sequence.classes[label : label + 1] != [name]:
            raise UserError(
                f"The data has changed: class {label} of the order is no longer '{name}'. {advice}"
            )
        for split in splits:
            if (now := found[split][label]) != (then := manifest.images[split][label]):
                raise UserError(
                    f"The data has changed: '{name}' has {now} {split} images, not {then}. {advice}"
                )


def load_test_images(plan: Plan, loader: Loader, tasks: range) -> Samples:
    """In the order of their classes, however many tasks are read at once."""
    labels = range(plan.sequence.tasks[tasks[0]].start, plan.sequence.tasks[tasks[-1]].stop)
    images, found = images_of(plan.sequence.test, labels)
    order = found.argsort(kind="stable")
    return loader.samples([images[row] for row in order], found[order])
