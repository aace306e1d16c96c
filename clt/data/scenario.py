"""Cuts a data set's classes, or its domains, into a sequence of tasks."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import accumulate, pairwise
from pathlib import Path

import numpy as np

from clt.data.dataset import Dataset, Labelled, Split, case_twins, class_name, left_out_notes
from clt.data.domains import find_domains
from clt.data.subsets import kept_rows
from clt.errors import UserError, some, unknown
from clt.recipe.schema import Scenario


@dataclass(frozen=True)
class TaskSequence:
    """The data with each label changed to its class's position in the learning order."""

    description: str
    classes: list[str]
    tasks: list[range]
    """The classes that each task adds to the head."""
    train: Split
    test: Split
    tested_on: str
    notes: list[str]
    scenario: Scenario
    domains: Mapping[str, np.ndarray]
    """For each split, each row's position in `scenario.domains`. It is empty without those."""

    def classes_in(self, task: int) -> range:
        """Those that the task may have images of."""
        return range(len(self.classes)) if self.domains else self.tasks[task]

    @cached_property
    def train_tasks(self) -> np.ndarray:
        """The task that learns from each row, or -1 if none does."""
        tasks = self._tasks("train")
        return np.where(kept_rows(self.train.labels, tasks, self.classes, self.scenario), tasks, -1)

    @cached_property
    def test_tasks(self) -> np.ndarray:
        return self._tasks("test")

    @cached_property
    def test_counts(self) -> np.ndarray:
        return self.test.counts(len(self.classes))

    def trained_by(self, task: int) -> Split:
        """The training images of the tasks up to this one."""
        return self.train.keeping((self.train_tasks >= 0) & (self.train_tasks <= task))

    def tested_after(self, task: int) -> tuple[Labelled, np.ndarray]:
        """The test images of the tasks up to this one, and the task of each."""
        mask = (self.test_tasks >= 0) & (self.test_tasks <= task)
        return self.test.images_at(mask), self.test_tasks[mask]

    def _tasks(self, split: str) -> np.ndarray:
        labels = getattr(self, split).labels
        return np.where(
            labels < 0, -1, self.domains[split] if self.domains else first_tasks(self.tasks, labels)
        )


def plan_tasks(dataset: Dataset, scenario: Scenario, root: str = "") -> TaskSequence:
    """`root` is where the data lies, above any folders of domains."""
    assert dataset.test is not None
    order = class_order(dataset.classes, scenario)
    position = np.full(len(dataset.classes), -1)
    position[order] = np.arange(len(order))
    train, test = dataset.train.relabelled(position), dataset.test.relabelled(position)
    tasks = [range(*ends) for ends in pairwise([0, *accumulate(task_sizes(len(order), scenario))])]
    classes, notes = [dataset.classes[i] for i in order], left_out_notes(dataset.left_out)
    if twins := case_twins(classes):
        notes.append(f"Note: '{twins[0]}' and '{twins[1]}' are learned as two classes.")
    sequence = TaskSequence(
        dataset.describe(), classes, tasks, train, test, dataset.tested_on or "test", notes, scenario, {}
    )
    if scenario.domains:
        sequence = _in_domains(sequence, scenario.domains, dataset.classes, root)
    if 0 not in sequence.test_tasks:
        raise UserError(f"Task 0 has no test images. Add some for {sequence.classes[0]!r}, its first class.")
    return sequence


def _in_domains(sequence: TaskSequence, names: list[str], every_class: list[str], root: str) -> TaskSequence:
    splits = {"train": sequence.train, "test": sequence.test}
    domains = find_domains(splits, every_class, names, Path(root))
    first = sequence.train.keeping(domains["train"] == 0).counts(len(sequence.classes))
    if lacking := [name for name, count in zip(sequence.classes, first, strict=True) if not count]:
        raise UserError(
            f"Every class is learned in the first domain, but '{names[0]}' has no training image of "
            f"{some(lacking)}. Put another domain first, or list the other classes in scenario.order."
        )
    others = sum(int((split.labels[domains[name] < 0] >= 0).sum()) for name, split in splits.items())
    notes = [f"Left out {others:,} image(s) that are in none of scenario.domains."] * bool(others)
    train, test = (split.keeping(domains[name] >= 0) for name, split in splits.items())
    return replace(sequence, train=train, test=test, domains=domains, notes=sequence.notes + notes)


def class_order(classes: list[str], scenario: Scenario) -> list[int]:
    if isinstance(scenario.order, int):
        # The field's seeds, such as 1993, are seeds of NumPy's legacy generator.
        order = np.random.RandomState(scenario.order).permutation(len(classes)).tolist()
    else:
        index = {class_name(name): label for label, name in enumerate(classes)}
        names = [class_name(name) for name in scenario.order]
        for name, times in Counter(names).items():
            if name not in index:
                raise UserError(f"scenario.order: {unknown('class', name, classes)}")
            if times > 1:
                raise UserError(f"scenario.order names the class '{name}' {times} times; keep one.")
        order = [index[name] for name in names]
    if not order:
        raise UserError("scenario.order names no class.")
    if scenario.classes and scenario.classes > len(order):
        raise UserError(f"scenario.classes is {scenario.classes}, but there are only {len(order)} classes.")
    return order[: scenario.classes]


def task_sizes(classes: int, scenario: Scenario) -> list[int]:
    if scenario.domains:
        return [classes] + [0] * (len(scenario.domains) - 1)
    first = [scenario.first] if scenario.first else []
    if sum(first) > classes:
        raise UserError(
            f"scenario.first is {scenario.first}, but there are only {classes} classes. "
            f"Choose from 1 to {classes}."
        )
    if isinstance(scenario.increment, int):
        whole, remainder = divmod(classes - sum(first), scenario.increment)
        return first + [scenario.increment] * whole + [remainder] * (remainder > 0)
    sizes = first + scenario.increment
    if sum(sizes) != classes:
        raise UserError(
            f"The tasks' sizes {sizes} add up to {sum(sizes)}, but there are {classes} classes. "
            "Change scenario.increment or scenario.classes."
        )
    return sizes


def first_tasks(head_rows: Sequence[range], labels: np.ndarray) -> np.ndarray:
    """The task that introduced each label's class."""
    return np.searchsorted([rows.stop for rows in head_rows], labels, side="right")
