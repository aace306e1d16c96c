"""Turns a task that has been trained and scored into its folder's files."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from importlib.metadata import version
from typing import Any

import numpy as np
import torch

from clt.data.decoding import encode
from clt.data.lesson import Lesson
from clt.engine.building import count_parameters
from clt.engine.classifier import Classifier
from clt.engine.evaluation import Score, task_entry
from clt.engine.held_out import HeldOut
from clt.engine.memory import with_exemplars
from clt.engine.method import Method
from clt.engine.task import Task
from clt.store.files import json_bytes
from clt.store.records import Manifest
from clt.store.rolling import Rolling
from clt.store.task_folder import CALIBRATION, MEMORY, TEST, image_file, model_files
from clt.store.task_record import CONFUSION, HISTORY, METRICS, SEEN
from clt.store.tensors import tensor_bytes

RECORDED_PACKAGES = ("clt", "torch", "torchvision", "timm", "numpy", "pillow")


@dataclass(frozen=True)
class FinishedTask:
    method: Method
    lesson: Lesson
    task: Task
    tasks: list[range]
    rolling: Rolling
    classifiers: Mapping[str, Classifier]
    scores: Mapping[str, Score]

    def manifest(
        self, before: Manifest | None, seconds: float, hardware: str, origin: dict[str, Any] | None
    ) -> Manifest:
        branches, plugins = self.method.branches(self.task.index), self.method.plugins.sources.values()
        answers = next(branch.name for branch in branches if branch.answers)
        return Manifest(
            classes=self.task.names,
            task_sizes=[len(labels) for labels in self.tasks],
            delivery=self.lesson.delivery,
            preprocessing=self.method.recipe.data.model_dump(
                include={"image_size", "centre_crop", "mean", "std"}
            ),
            branches={name: list(each.learner.backbones) for name, each in self.classifiers.items()},
            seeds=branches[0].name,
            answers=answers,
            temperatures={name: each.temperature for name, each in self.scores.items() if each.temperature},
            exemplars_per_class=self.task.quota,
            parameters=count_parameters(self.classifiers[answers].learner),
            epochs=len(self.rolling.history) + (before.epochs if before else 0),
            seconds=round(seconds + (before.seconds if before else 0), 2),
            origin=origin,
            hardware=hardware,
            versions={name: version(name) for name in RECORDED_PACKAGES}
            | {each.package: each.version for each in plugins},
        )

    def files(self, test: HeldOut, calibration: HeldOut) -> Iterator[tuple[str, bytes]]:
        for name, each in self.classifiers.items():
            yield from model_files(name, list(each.learner.backbones), each.learner.state_dict())
        ranked = with_exemplars(self.task.samples, self.rolling.exemplars)
        kept = ranked.keeping(ranked.is_kept & np.isin(ranked.labels, self.task.taught))
        yield (
            MEMORY,
            image_file(list(map(encode, kept.images)), kept.labels, {"ranks": torch.from_numpy(kept.ranks)}),
        )
        if count := len(self.lesson.calibration.labels):
            yield CALIBRATION, calibration.file_of_last(count)
        if self.lesson.delivery and (count := len(self.lesson.test.labels)):
            yield TEST, test.file_of_last(count)
        if self.lesson.identities is not None:
            yield SEEN, tensor_bytes({"identities": torch.from_numpy(self.lesson.identities)})
        yield METRICS, json_bytes(task_entry(self.tasks, self.scores))
        yield HISTORY, json_bytes(self.rolling.history)
        yield CONFUSION, json_bytes(self.scores[""].confusion, indent=None)
