"""Makes a closed-form run's tasks again from its deliveries, after some of those have been corrected."""

import json
import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from clt.data.identities import identify, joined, read_each
from clt.data.listing import list_folder
from clt.errors import UserError
from clt.evaluation.metrics import summarise
from clt.store.contents import Contents
from clt.store.image_record import IMAGES, ImageRecord
from clt.store.records import Renaming, renamed
from clt.store.revision import revising
from clt.store.run_folder import RunFolder, metrics_file
from clt.store.task_record import FROZEN, MANIFEST, METRICS, TaskRecord, revise_task, task_name
from clt.training.refitting import Refitter
from clt.ui.console import say
from clt.workflows.delivery import Shares, admit
from clt.workflows.stored import StoredRun


class Entry(NamedTuple):
    task: TaskRecord
    """As it is stored now."""
    contents: Contents
    renamings: list[Renaming]
    """Those made since. A later entry's are the last of an earlier one's."""

    @property
    def current(self) -> Contents:
        return self.contents.after(self.renamings)


@dataclass(frozen=True)
class History:
    run: StoredRun
    stored: list[Entry]
    entries: list[Entry]
    """As they are to be."""

    @classmethod
    def of(cls, folder: RunFolder, tasks: list[TaskRecord], plugin_files: Sequence[Path]) -> "History":
        run = StoredRun(folder, folder.recipe(["device=auto"], None, plugin_files), None, None)
        entries = [Entry(task, Contents.stored(task), task.manifest.renamings) for task in tasks]
        return cls(run, entries, entries)

    def with_renaming(self, renaming: Renaming) -> "History":
        return replace(
            self, entries=[each._replace(renamings=[*each.renamings, renaming]) for each in self.entries]
        )

    def without_renaming(self) -> "History":
        return replace(self, entries=[each._replace(renamings=each.renamings[:-1]) for each in self.entries])

    def without(self, images: Sequence[Path], classes: Sequence[str]) -> tuple["History", dict[str, Any]]:
        """And what goes, with the near copies of it that stay."""
        contents = [each.current for each in self.entries]
        names = np.concatenate([np.array(each.classes, dtype=object)[each.labels] for each in contents])
        paths = np.concatenate([each.paths for each in contents])
        record = self.run.folder.images([each.task for each in self.entries])
        goes = _named(images, record["identity"], paths) | np.isin(names, np.array(classes, dtype=object))
        if goes.all():
            raise UserError(
                f"That would leave the run no image. Delete the folder {self.run.folder.path} instead."
            )
        masks = np.split(~goes, np.cumsum([len(each) for each in contents])[:-1])
        kept = [
            each if mask.all() else each._replace(contents=each.contents.keeping(mask))
            for each, mask in zip(self.entries, masks, strict=True)
            if mask.any()
        ]
        groups = record["group"]
        return replace(self, entries=_without_idle_renamings(kept)), {
            "images": int(goes.sum()),
            "classes": sorted({*names[goes]} - {*names[~goes]}),
            "near_copies": paths[~goes & np.isin(groups, groups[goes])].tolist(),
        }

    def write(self) -> None:
        """Tasks before the first that changes keep their tensors."""
        run, folder = self.run, self.run.folder
        refitter = Refitter(run.method, run.runtime, run.classifier(run.task))
        features, results = [each.contents.features for each in self.entries], []
        record, before, is_changed = ImageRecord(), None, False
        with revising(folder.path) as revision:
            for index, entry in enumerate(self.entries):
                old, manifest = self.stored[index], entry.task.manifest
                is_changed |= (
                    entry.contents is not old.contents or entry.current.classes != old.current.classes
                )
                if not is_changed:
                    content = entry.task.renamed(manifest.classes, entry.renamings)
                    revision.write(f"{task_name(index)}/{MANIFEST}", content)
                    record, before = ImageRecord([*record.parts, entry.task.verified(IMAGES)]), manifest
                    results.append(entry.task.metrics())
                    continue
                say(f"Fitting task {index} of {len(self.entries) - 1} again")
                known = before.ids_by_name if before else {}
                assert manifest.delivery
                classes, rows = admit(
                    entry.current, index, known, record, Shares(manifest.delivery.validation)
                )
                record = ImageRecord([*record.parts, rows])
                facts = {key: getattr(manifest, key) for key in ("delivery", "plugin_files", "seconds")}
                before, files = refitter.task(
                    before,
                    classes,
                    entry.contents,
                    record,
                    features[: index + 1],
                    facts | {"renamings": entry.renamings},
                )
                revise_task(revision, old.task, before, files, kept=[FROZEN])
                results.append(json.loads(dict(files)[METRICS]))
            for index in range(len(self.entries), len(self.stored)):
                revision.remove(task_name(index))
            revision.write(METRICS, metrics_file(summarise(results)))


def _without_idle_renamings(entries: list[Entry]) -> list[Entry]:
    """A renaming of a class that has gone would keep its name in the files, and be there to undo."""
    needed = set()
    for entry in entries:
        names = entry.contents.classes
        for place, renaming in enumerate(entry.renamings, -len(entry.renamings)):
            needed |= {place} if renaming.old in names else set()
            names = renamed(names, [renaming])
    return [
        entry._replace(
            renamings=[entry.renamings[at] for at in sorted(needed) if -at <= len(entry.renamings)]
        )
        for entry in entries
    ]


def _named(images: Sequence[Path], identities: np.ndarray, paths: np.ndarray) -> np.ndarray:
    """Masks the rows of these files and folders: by their pixels, or else by the path that they had."""
    mask = np.zeros(len(paths), dtype=bool)
    for image in (each.expanduser() for each in images):
        files = list_folder(image).every_image() if image.is_dir() else [str(image)]
        found = joined(each for each in read_each(identify, files) if isinstance(each, bytes))
        rows = np.isin(identities, found["pixels"])
        if not rows.any():
            # A link may have been followed to the delivery's folder, or to the file too.
            places = {str(image.resolve()), str(image.parent.resolve() / image.name), os.path.abspath(image)}  # noqa: PTH100
            inside = tuple(place + os.sep for place in places)
            rows = np.array([path in places or path.startswith(inside) for path in paths])
        if not rows.any():
            raise UserError(f"The run has learned no image with the pixels or the path of {image}.")
        mask |= rows
    return mask
