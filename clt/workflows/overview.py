"""What a run knows and how well, from its records alone. It needs no torch."""

from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np

from clt.evaluation.metrics import Metrics, likely_range, per_class
from clt.store.image_record import UNKNOWN, ImageRecord, Role
from clt.store.run_folder import RunFolder
from clt.store.task_record import FEATURES, TaskRecord


def info(run: Path | None) -> dict[str, Any]:
    folder = RunFolder.existing(run)
    folder.finished_task(None)
    tasks = folder.records()
    last, record = tasks[-1], folder.images(tasks)
    manifest, counts = last.manifest, _Counts(record, last)
    since = np.repeat(np.arange(len(tasks)), manifest.task_sizes).tolist()
    classes = [
        {"name": each["name"], "images": images, "since_task": task, "scored_images": each["images"]}
        | {
            "accuracy": each["accuracy"],
            "likely": likely_range(each["accuracy"], min(scenes, each["images"])),
        }
        for each, images, task, scenes in zip(
            per_class(last.confusion(), manifest.classes),
            counts.by_class(),
            since,
            counts.scenes(),
            strict=True,
        )
    ]
    brought = [
        {
            "task": index,
            "source": task.manifest.delivery.source if task.manifest.delivery else None,
            "new_classes": manifest.classes[rows.start : rows.stop],
            "images": images,
            "accuracy": task.metrics()["accuracy"],
        }
        for index, (task, rows, images) in enumerate(
            zip(tasks, manifest.tasks, counts.by_task(), strict=True)
        )
    ]
    return {
        "backbone": folder.settings()["model"]["backbone"],
        "classes": classes,
        "tasks": brought,
        "scores": _with_range(last, counts),
        "is_editable": last.has(FEATURES),
        "bytes": sum(file.stat().st_size for file in folder.path.rglob("*") if file.is_file()),
    }


def outcome(folder: RunFolder, is_changed: bool) -> dict[str, Any]:
    """The last task's metrics, the classes that it made worse, and the pairs that are confused."""
    tasks = folder.records()
    last, names = tasks[-1], tasks[-1].manifest.classes
    now, worse = per_class(confusion := last.confusion(), names), []
    if is_changed and len(tasks) > 1:
        earlier = per_class(tasks[-2].confusion(), tasks[-2].manifest.classes)
        worse = [
            {
                "name": old["name"],
                "before": old["accuracy"],
                "accuracy": new["accuracy"],
                "images": new["images"],
            }
            for old, new in zip(earlier, now, strict=False)
            if None not in (old["accuracy"], new["accuracy"]) and new["accuracy"] < old["accuracy"]
        ]
        worse.sort(key=lambda each: (each["accuracy"] - each["before"]) * each["images"])
    mistakes = Counter({(true, other): count for true, other, count in confusion if true != other})
    confused = [
        {"name": names[true], "taken_for": names[other], "images": count}
        for (true, other), count in mistakes.most_common()
    ]
    return _with_range(last, _Counts(folder.images(tasks), last)) | {
        "per_class": now,
        "worse": worse,
        "confused": confused,
    }


def _with_range(last: TaskRecord, counts: "_Counts") -> Metrics:
    metrics, images = last.metrics(), sum(count for *_, count in last.confusion())
    return metrics | {"likely": likely_range(metrics["accuracy"], min(images, sum(counts.scenes())))}


class _Counts:
    """Of the record's rows up to a task. A count is None if an early format did not record enough for it."""

    def __init__(self, record: ImageRecord, last: TaskRecord) -> None:
        self.last, self.ids = last, last.manifest.class_ids
        wanted = record["task"] <= last.manifest.task
        self.tasks, self.class_ids, self.roles, self.groups = (
            record[name][wanted] for name in ("task", "class_id", "role", "group")
        )

    def by_task(self) -> list[int | None]:
        return self._trained(self.tasks, list(range(self.last.manifest.task + 1)))

    def by_class(self) -> list[int | None]:
        return (
            [None] * len(self.ids) if UNKNOWN in self.class_ids else self._trained(self.class_ids, self.ids)
        )

    def scenes(self) -> list[int]:
        """The groups of near copies that each class can be scored on. Each is one piece of evidence."""
        if UNKNOWN in self.groups:
            return [each["images"] for each in per_class(self.last.confusion(), self.last.manifest.classes)]
        scored = self.roles == Role.TEST
        if self.last.has(FEATURES):
            scored |= (self.roles == Role.TRAIN) & ~np.isin(self.tasks, self.tasks[scored])
        _, first = np.unique((self.groups ^ self.class_ids)[scored], return_index=True)
        return np.bincount(self.class_ids[scored][first], minlength=max(self.ids) + 1)[self.ids].tolist()

    def _trained(self, column: np.ndarray, keys: list[int]) -> list[int | None]:
        trained, unknown = (
            np.bincount(column[self.roles == role], minlength=max(keys) + 1) for role in (Role.TRAIN, UNKNOWN)
        )
        return [None if unknown[key] else int(trained[key]) for key in keys]
