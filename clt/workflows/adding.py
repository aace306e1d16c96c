"""Adds a delivery of images to a run as one more task."""

import time
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from clt.data.dataset import Labelled
from clt.data.loader import Loader
from clt.data.sources import open_source
from clt.evaluation.classifier import Classifier
from clt.evaluation.inference import Inference
from clt.evaluation.metrics import summarise
from clt.method.building import build_learner, check_architecture
from clt.method.method import Method
from clt.models import MAIN
from clt.recipe.tree import flattened
from clt.store.contents import stored_features
from clt.store.folder import FIRST_DELIVERY
from clt.store.image_record import ImageRecord, Role, file_of
from clt.store.records import Delivery, Manifest
from clt.store.run_folder import RunFolder
from clt.store.task_record import FEATURES, FROZEN, TaskRecord, write_task
from clt.store.tensors import tensor_bytes
from clt.training.logs import RunLog
from clt.training.refitting import Refitter
from clt.training.task import TaskTrainer
from clt.training.task_data import TaskData
from clt.ui.progress import Progress
from clt.workflows.delivery import (
    Arrival,
    Classes,
    Rows,
    Shares,
    admit,
    head_labels,
    read_delivery,
    role_notes,
)
from clt.workflows.stored import RecipeTest, delivery_basis, recipe_test_if_there

TEST_SHARE, CALIBRATION_SHARE = 0.1, 0.05
"""Held out where the run cannot judge an image by leaving it out."""


@dataclass(frozen=True, kw_only=True)
class PlannedDelivery:
    """A delivery that has been read and checked, and the run that it is for."""

    folder: RunFolder
    saved: list[TaskRecord]
    record: ImageRecord
    stored: Method
    method: Method
    """With the settings that hold for this delivery alone."""
    keeps_features: bool
    recipe_test: RecipeTest | None
    delivery: Delivery
    arrival: Arrival
    classes: Classes
    rows: Rows
    notes: list[str]

    @property
    def last(self) -> Manifest | None:
        return self.saved[-1].manifest if self.saved else None

    @property
    def is_new(self) -> bool:
        return Role.TRAIN in self.rows["role"]

    def summary(self) -> dict[str, Any]:
        contents, roles = self.arrival.contents, self.rows["role"]
        known, size = set(self.last.classes if self.last else ()), len(contents.classes)
        counts = (
            np.bincount(contents.labels[mask], minlength=size).tolist()
            for mask in (roles == Role.TRAIN, np.isin(roles, (Role.TEST, Role.CALIBRATION)))
        )
        delivered = [
            {"name": name, "is_new": name not in known, "images": images, "held_out": held_out}
            for name, images, held_out in zip(contents.classes, *counts, strict=True)
            if images and self.is_new
        ]
        return {"delivered": delivered, "notes": self.notes}


def plan_delivery(
    folder: RunFolder, stored: Method, method: Method, source: str, changes: list[str], progress: Progress
) -> PlannedDelivery:
    saved = folder.records()
    last = saved[-1].manifest if saved else None
    known = last.ids_by_name if last else {}
    method = method.with_white_level(last.preprocessing.get("white_level") if last else None)
    data = method.recipe.data.model_copy(update={"root": source, "obtain": ""})
    progress.note(f"Reading {source}")
    dataset = open_source(data, method.provided_data, known)
    progress.note(f"Checking its images ({dataset.description if data.validation else dataset.describe()})")
    recipe_test = recipe_test_if_there(folder, stored, len(saved) - 1, len(known), progress.note)
    record = folder.images(saved)
    arrival = read_delivery(dataset, known, record, data, folder.path)
    if keeps_features := saved[-1].has(FEATURES) if saved else method.is_closed_form:
        shares = Shares(data.validation)
    else:
        test = data.validation or (0 if dataset.test else TEST_SHARE)
        shares = Shares(test, CALIBRATION_SHARE if data.calibration is None else data.calibration)
    classes, rows = admit(arrival.contents, len(saved), known, record, shares)
    for note in (notes := arrival.notes + role_notes(rows["role"], arrival.contents.is_test, record)):
        progress.note(note)
    return PlannedDelivery(
        folder=folder,
        saved=saved,
        record=record,
        stored=stored,
        method=method.with_white_level(arrival.white_level),
        keeps_features=keeps_features,
        recipe_test=recipe_test,
        delivery=Delivery(
            source=source,
            changes=changes,
            tested_on_recipe_data=bool(recipe_test),
            validation=data.validation,
        ),
        arrival=arrival,
        classes=classes,
        rows=rows,
        notes=notes,
    )


def add_task(planned: PlannedDelivery, progress: Progress) -> None:
    folder, results = planned.folder, [each.metrics() for each in planned.saved]
    if not planned.is_new:
        progress.note("There is nothing new to learn from.")
    else:
        if not planned.saved:
            (folder.path / FIRST_DELIVERY).touch()
            folder.write_recipe(planned.stored.recipe.with_changes({"data.validation": 0}))  # this delivery's
        progress.note(f"Learning from {(planned.rows['role'] == Role.TRAIN).sum():,} images")
        (_refit if planned.keeps_features else _train)(planned, progress)
        results.append(folder.record(len(results)).metrics())
    folder.write_metrics(summarise(results))


def _train(planned: PlannedDelivery, progress: Progress) -> None:
    method, last, names, roles = planned.method, planned.last, list(planned.classes), planned.rows["role"]
    images = Labelled(planned.arrival.images, head_labels(planned.arrival.contents, planned.classes))
    task = TaskData(
        names=names,
        class_ids=list(planned.classes.values()),
        new=range(len(last.classes) if last else 0, len(names)),
        train=images.keeping(roles == Role.TRAIN),
        test=images.keeping(roles == Role.TEST),
        calibration=images.keeping(roles == Role.CALIBRATION),
        basis=delivery_basis(planned.recipe_test, planned.record),
        delivery=planned.delivery,
        record=file_of(planned.rows),
    )
    if len(method.branches(1)) > 1:
        check_architecture(method, [*(last.tasks if last else []), task.new])
    count = len(task.train.labels) + task.new.start * min(method.quota(len(names)), 1000)
    trainer = TaskTrainer(method, planned.folder, method.start_runtime(), count, progress)
    if planned.recipe_test:
        trainer.test.add(planned.recipe_test.images, planned.recipe_test.tasks)
    trainer.catch_up()
    with trainer.log.opened():
        trainer.train(task)


def _refit(planned: PlannedDelivery, progress: Progress) -> None:
    started, method, folder, last = time.monotonic(), planned.method, planned.folder, planned.last
    index, runtime = len(planned.saved), method.start_runtime(None)
    if last:
        classifier = Classifier.stored(method, folder.task(last.task), None, runtime.device)
    else:
        classifier = Classifier(build_learner(method, method.plugins, runtime.device, True), method.plugins)
    loader = Loader.streaming(method.recipe.data, runtime)
    samples = loader.samples(planned.arrival.images, planned.arrival.contents.labels)
    inference = Inference(loader, runtime, runtime.dtype, progress=progress)
    own = inference.mean_features(classifier.learner, samples).numpy()
    facts = {
        "delivery": planned.delivery,
        "plugin_files": sorted({*(last.plugin_files if last else ()), *method.plugins.file_versions}),
        "seconds": round(time.monotonic() - started + (last.seconds if last else 0), 2),
    }
    manifest, files = Refitter(method, runtime, classifier).task(
        last,
        planned.classes,
        replace(planned.arrival.contents, features=own),
        ImageRecord([*planned.record.parts, planned.rows]),
        [*map(stored_features, planned.saved), own],
        facts,
    )
    if not last:
        files.append((FROZEN, tensor_bytes(classifier.learner.backbones[MAIN].state_dict())))
    with (log := RunLog(method, folder)).opened():
        write_task(folder.task_path(index), manifest, files)
        log("task", index, flattened(folder.record(index).metrics()))
