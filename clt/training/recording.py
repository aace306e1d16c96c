"""Turns a task that has been trained and scored into its folder's files."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from importlib.metadata import version
from typing import Any

import numpy as np
import torch
from torch import Tensor

from clt.data.encoding import encode
from clt.data.loader import side_by_side
from clt.data.samples import NOT_KEPT
from clt.evaluation.classifier import Classifier
from clt.evaluation.familiarity import Familiarity
from clt.evaluation.held_out import HeldOut
from clt.evaluation.metrics import Basis, Metrics
from clt.evaluation.scores import Score, task_entry
from clt.method.building import class_rows, count_parameters
from clt.method.method import Method
from clt.recipe.protocol import model_settings
from clt.recipe.schema import PREPROCESSING
from clt.runtime.device import Runtime
from clt.store.files import json_bytes
from clt.store.records import Manifest
from clt.store.task_folder import CALIBRATION, CLASS_MEANS, TEST, image_file, model_files
from clt.store.task_record import CONFUSION, FROZEN, HISTORY, MEMORY, METRICS
from clt.store.tensors import tensor_bytes
from clt.training.context import TaskContext
from clt.training.exemplars import with_exemplars
from clt.training.task_data import TaskData

RECORDED_PACKAGES = ("clt", "torch", "torchvision", "timm", "numpy", "pillow")


def plugin_files_so_far(context: TaskContext) -> set[str]:
    earlier = context.previous.manifest.plugin_files if context.previous else []
    return {*earlier, *context.checkpoint.plugin_files}


def model_facts(
    method: Method, runtime: Runtime, classifiers: Mapping[str, Classifier], answers: str
) -> dict[str, Any]:
    """The manifest's fields that describe the model. The first classifier is the one that continues."""
    answering = classifiers[answers]
    return {
        "class_rows": class_rows(answering.learner, answering.plugins),
        "preprocessing": method.recipe.data.model_dump(include={*PREPROCESSING, "white_level"}),
        "branches": {name: list(each.learner.backbones) for name, each in classifiers.items()},
        "continues": next(iter(classifiers)),
        "answers": answers,
        "settings": model_settings(method.recipe.model_dump(mode="json")),
        "parameters": count_parameters(answering.learner),
        "hardware": runtime.describe(),
        "versions": {name: version(name) for name in RECORDED_PACKAGES}
        | {each.package: each.version for each in method.plugins.sources.values()},
    }


def result_files(
    head_rows: Sequence[range],
    scores: Mapping[str, Score],
    basis: Basis,
    history: list[dict[str, Any]],
    **more: Any,
) -> Iterator[tuple[str, bytes]]:
    yield METRICS, json_bytes(task_entry(head_rows, scores, basis) | more)
    yield HISTORY, json_bytes(history)
    yield CONFUSION, json_bytes(scores[""].confusion, indent=None)


@dataclass(frozen=True, kw_only=True)
class FinishedTask:
    context: TaskContext
    data: TaskData
    classifiers: Mapping[str, Classifier]
    frozen: Mapping[str, Tensor]
    """The pretrained weights that no task has changed."""
    answers: str
    """The branch that gives the run's accuracy."""
    scores: Mapping[str, Score]
    test: HeldOut
    calibration: HeldOut
    familiarity: Familiarity | None
    scenario_figures: Metrics

    @property
    def frozen_in(self) -> int | None:
        previous = self.context.previous
        if previous and previous.manifest.frozen_in is not None:
            return previous.manifest.frozen_in
        return self.context.task.index if self.frozen else None

    def manifest(self, seconds: float, first_task: dict[str, Any] | None) -> Manifest:
        context = self.context
        before = context.previous and context.previous.manifest
        trained: list[Any] = [each.get("parameters") for each in context.checkpoint.history]
        trained.append(before.trainable_parameters if before else 0)
        return Manifest(
            classes=context.task.names,
            class_ids=self.data.class_ids,
            frozen_in=self.frozen_in,
            task_sizes=[len(labels) for labels in context.head_rows],
            delivery=self.data.delivery,
            temperatures={name: each.temperature for name, each in self.scores.items() if each.temperature},
            calibrated_classes=len(np.unique(self.calibration.samples.labels)),
            plugin_files=sorted(plugin_files_so_far(context)),
            exemplars_per_class=context.task.quota,
            **self._reservoir(),
            trainable_parameters=None if None in trained else max(trained),
            epochs=len(context.checkpoint.history) + (before.epochs if before else 0),
            seconds=round(seconds + (before.seconds if before else 0), 2),
            first_task=first_task,
            **model_facts(context.method, context.runtime, self.classifiers, self.answers),
        )

    def _reservoir(self) -> dict[str, Any]:
        if not (stream := self.context.stream):
            return {}
        kept = stream.samples.labels[self.context.checkpoint.exemplars["ranks"].numpy() != NOT_KEPT]
        return {
            "reservoir": np.bincount(kept, minlength=len(self.data.names)).tolist(),
            "streamed": stream.seen + len(self.data.train.labels),
        }

    def files(self) -> Iterator[tuple[str, bytes]]:
        context, class_ids = self.context, np.array(self.data.class_ids)
        frozen = (context.previous and context.previous.frozen) or self.frozen
        if self.frozen_in == context.task.index:
            yield FROZEN, tensor_bytes(frozen)
        for name, each in self.classifiers.items():
            yield from model_files(name, list(each.learner.backbones), each.learner.state_dict(), frozen)
        ranked = with_exemplars(context.task.samples, context.checkpoint.exemplars)
        kept = ranked.keeping(ranked.is_kept & np.isin(ranked.labels, context.task.taught))
        viewer, ranks = context.loader.viewer, torch.from_numpy(kept.ranks)
        contents = side_by_side(partial(encode, white_level=viewer.white_level), kept.images, viewer.size)
        yield MEMORY, image_file(contents, class_ids[kept.labels], {"ranks": ranks})
        if count := len(self.data.calibration.labels):
            yield CALIBRATION, self.calibration.file_of_last(count, class_ids)
        if self.data.delivery and (count := len(self.data.test.labels)):
            yield TEST, self.test.file_of_last(count, class_ids)
        if self.data.delivery and self.data.record:
            yield self.data.delivery.record, self.data.record
        if self.familiarity:
            yield CLASS_MEANS, tensor_bytes(self.familiarity.state_dict())
        yield from result_files(
            context.head_rows,
            self.scores,
            self.data.basis,
            context.checkpoint.history,
            **self.scenario_figures,
        )
