"""Everything about a recipe's run that can be settled, and so checked, before training starts."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from clt.data.dataset import Labelled, Split
from clt.data.scenario import TaskSequence, plan_tasks
from clt.data.sources import open_dataset
from clt.data.summary import Survey
from clt.data.survey import as_surveyed, check_content, mask_of
from clt.errors import some
from clt.evaluation.metrics import Basis
from clt.method.method import Method
from clt.recipe.schema import Recipe
from clt.store.migration import calibrating_images
from clt.training.task_data import TaskData
from clt.workflows.surveying import survey_anew


@dataclass(frozen=True)
class RunPlan:
    method: Method
    sequence: TaskSequence
    survey: Survey
    notes: list[str]
    record: bytes | None = None
    """The file with a row for each image, if the run is new."""

    @property
    def recipe(self) -> Recipe:
        return self.method.recipe

    @property
    def tasks(self) -> list[range]:
        return self.sequence.tasks

    def task_data(self, task: int) -> TaskData:
        sequence, new, calibrating = self.sequence, self.tasks[task], self.survey.calibrating
        images = self._loaded("train", task)
        aside = (
            calibrating_images(images, self.recipe.data.calibration)
            if calibrating is None
            else mask_of(calibrating, sequence.train.labels)[sequence.train_tasks == task]
        )
        has_next_domain = sequence.domains and task + 1 < len(self.tasks)
        return TaskData(
            names=sequence.classes[: new.stop],
            class_ids=list(range(new.stop)),
            new=new,
            train=images.keeping(~aside),
            test=self._loaded("test", task),
            calibration=images.keeping(aside),
            basis=self.basis(task),
            next_domain=self._loaded("test", task + 1) if has_next_domain else None,
        )

    def basis(self, task: int) -> Basis:
        counts = self.survey.trained_on
        return Basis(self.sequence.tested_on, counts[min(task, len(counts) - 1)] if counts else None)

    def _loaded(self, name: str, task: int) -> Labelled:
        """The data may have changed since the run began, hours ago."""
        split, labels = getattr(self.sequence, name), self.sequence.classes_in(task)
        mask = getattr(self.sequence, f"{name}_tasks") == task
        images = split.images_at(mask)
        if mask.sum() == np.isin(split.labels, labels).sum():  # whole classes, which need no second reading
            split = Split(images.labels, lambda rows: [images.images[row] for row in rows])
        check_content(split, self.survey, name, labels)
        return images

    def exemplars_before(self, task: int) -> int:
        if not task:
            return 0
        old = self.tasks[task].start
        counts, quota = self.sequence.trained_by(task - 1).counts(old), self.method.quota(old)
        return int(min(counts.sum(), quota) if self.recipe.scenario.online else counts.clip(max=quota).sum())

    def new_images(self, task: int) -> int:
        return int((self.sequence.train_tasks == task).sum())

    def images_to_train(self, task: int) -> int:
        """How many images the main phases of a task show."""
        schedules = [each.schedule for each in self.method.branches(task) if each.trained_as == each.name]
        return sum(
            self.method.images_shown(each, self.new_images(task), self.exemplars_before(task))
            for each in schedules
        )

    def summary(self) -> list[dict[str, Any]]:
        """What each task brings."""
        sequence, domains, entries = self.sequence, self.recipe.scenario.domains, []
        for task, new in enumerate(self.tasks):
            counts = sequence.train.keeping(sequence.train_tasks == task).counts(new.stop)
            epochs = self.method.branches(task)[0].schedule.epochs
            entries.append(
                {
                    "task": task,
                    **({"domain": domains[task]} if domains else {}),
                    "classes": [sequence.classes[label] for label in np.flatnonzero(counts)],
                    "train_images": self.new_images(task),
                    "images_by_class": counts[counts > 0].tolist(),
                    "exemplars": self.exemplars_before(task),
                    "test_images": int(np.isin(sequence.test_tasks, range(task + 1)).sum()),
                    "epochs": min(1, epochs) if self.recipe.scenario.online else epochs,
                }
            )
        return entries


def open_sequence(method: Method) -> TaskSequence:
    data, scenario = method.recipe.data, method.recipe.scenario
    if scenario.domains and not data.classes_from:
        data = data.model_copy(update={"classes_from": "leaf"})
    sequence = plan_tasks(open_dataset(data, method.provided_data), scenario, str(data.root))
    method.quota(len(sequence.classes))
    return sequence


def make_plan(method: Method, survey: Survey | None = None, first_task: int = 0) -> RunPlan:
    """With the `survey` of a run that has begun, refuses data that has changed where it still matters."""
    sequence = open_sequence(method)
    if survey is None:
        survey, record, notes = survey_anew(sequence, method.recipe.data)
        plan = checked_plan(method, survey, {}, sequence)
        return replace(plan, notes=[*sequence.notes, *notes, *plan.notes], record=record)
    classes = len(sequence.classes)
    learned = sequence.classes_in(first_task).start if first_task < len(sequence.tasks) else classes
    return checked_plan(method, survey, {"train": range(learned, classes), "test": range(classes)}, sequence)


def checked_plan(
    method: Method, survey: Survey, needed: Mapping[str, range], sequence: TaskSequence | None = None
) -> RunPlan:
    """For a stored run that needs the images of these classes in these splits."""
    sequence, notes = as_surveyed(sequence or open_sequence(method), survey, needed), []
    if survey.trained_on and (copies := survey.trained_on[-1]):
        notes.append(f"Note: {copies:,} test image(s) are copies, or near copies, of training images.")
    if untested := [
        name for name, count in zip(sequence.classes, sequence.test_counts, strict=True) if not count
    ]:
        notes.append(f"Note: {len(untested)} class(es) have no test images, so no accuracy: {some(untested)}")
    for branch in method.branches(1) if len(sequence.tasks) > 1 else []:
        if branch.trained_as != branch.name:
            notes.append(f"Note: the branches {branch.trained_as} and {branch.name} have the same settings.")
    return RunPlan(method.with_white_level(survey.white_level), sequence, survey, notes)
