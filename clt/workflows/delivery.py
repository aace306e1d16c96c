"""Reads the images that `clt learn` is given, and decides what becomes of each."""

import shlex
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

import numpy as np

from clt.data.dataset import Dataset, ImageRef, case_twins, left_out_notes
from clt.data.decoding import image_name
from clt.data.holding_out import MOST_FOR_CALIBRATION, MOST_FOR_TESTING, lowest_share
from clt.data.identities import decoding_notes, readable, white_level_of
from clt.data.sources import refuse_untrained
from clt.errors import UserError
from clt.recipe.schema import Data
from clt.store.contents import Contents
from clt.store.image_record import UNKNOWN, ImageRecord, Role, new_rows

Rows = Mapping[str, np.ndarray]
Classes = Mapping[str, int]
"""Each class's id, by name, in the order of the head's rows."""


class Arrival(NamedTuple):
    """The readable images that the run has not had before."""

    images: list[ImageRef]
    contents: Contents
    white_level: int | None
    notes: list[str]
    """On what was left out."""


class Shares(NamedTuple):
    """Of each class's scenes, to be held out."""

    test: float
    calibration: float = 0


def read_delivery(
    dataset: Dataset, known: Classes, record: ImageRecord, settings: Data, run: Path
) -> Arrival:
    refuse_untrained(dataset, list(known))
    classes = _with_new_classes(known, dataset.classes)
    _refuse_case_twins(known, classes, run)
    splits = [dataset.train, *([dataset.test] if dataset.test and not settings.validation else [])]
    places = list(range(len(dataset.classes)))
    (images, labels), identities, is_test, problems = readable(splits, places, settings)
    for place in np.setdiff1d(places, labels[~is_test]):
        if dataset.classes[place] not in known:
            raise UserError(f"None of the training images of '{dataset.classes[place]}' can be read.")
    white_level = _white_level(identities, settings.white_level)
    notes = [*left_out_notes(dataset.left_out), *problems, *decoding_notes(identities, white_level)]
    if dataset.test and settings.validation:
        notes.append(f"Left out the split {dataset.tested_on}, since data.validation takes its place.")
    contents = Contents(
        classes=dataset.classes,
        labels=labels,
        identities=identities,
        is_test=is_test,
        paths=np.array(list(map(image_name, images)), dtype=object),
        features=np.empty((len(images), 0), np.float32),
    )
    rows = _rows(contents, classes, 0)
    notes += _check_labels(rows, record, classes, known, run)
    is_new = ~record.is_repeat(rows)
    if count := (~is_new).sum():
        notes.append(f"Left out {count:,} image(s) that the run, or this delivery, already had.")
    return Arrival(
        [images[row] for row in np.flatnonzero(is_new)], contents.keeping(is_new), white_level, notes
    )


def admit(
    contents: Contents, task: int, known: Classes, record: ImageRecord, shares: Shares
) -> tuple[Classes, Rows]:
    """The run's classes with the delivery's, and the delivery's part of the image record."""
    classes = _with_new_classes(known, contents.classes)
    rows = record.grouped(_rows(contents, classes, task))
    is_new = ~record.is_repeat(rows)  # a merge can have made repeats of some
    some = {name: each if name == "merged" else each[is_new] for name, each in rows.items()}
    rows["role"][~is_new] = Role.UNUSED
    rows["role"][is_new] = _roles(
        some, record, contents.identities["file"][is_new], contents.is_test[is_new], shares
    )
    trained = set(rows["class_id"][rows["role"] == Role.TRAIN].tolist())
    for name in (name for name in contents.classes if name not in known and classes[name] not in trained):
        raise UserError(
            f"The class '{name}' would have no training image, but only held-out images and their copies. "
            "Keep another image of it, or leave the whole class out."
        )
    return classes, rows


def head_labels(contents: Contents, classes: Classes) -> np.ndarray:
    rows = {name: row for row, name in enumerate(classes)}
    return np.array([rows[name] for name in contents.classes], dtype=np.int64)[contents.labels]


def _rows(contents: Contents, classes: Classes, task: int) -> dict[str, np.ndarray]:
    ids = np.array([classes[name] for name in contents.classes], dtype=np.int64)
    return new_rows(contents.identities, ids[contents.labels], task, Role.TRAIN)


def role_notes(roles: np.ndarray, is_test: np.ndarray, record: ImageRecord) -> list[str]:
    notes = []
    if count := (roles == Role.UNUSED).sum():
        notes.append(
            f"Left out {count:,} near copies, which would have joined a test image to a trained one."
        )
    if count := (roles[~is_test] == Role.TEST).sum():
        notes.append(
            f"Held out {count:,} of the {(~is_test).sum():,} images for testing, chosen by content. "
            "The run keeps them, to report on these classes later."
        )
    if count := (roles == Role.CALIBRATION).sum():
        notes.append(f"Set {count:,} training images aside to calibrate the probabilities.")
    if count := (record["identity"] == UNKNOWN).sum():
        notes.append(f"Note: {count:,} of the run's images are in format 1, which cannot tell their copies.")
    return notes


def _with_new_classes(known: Classes, names: list[str]) -> dict[str, int]:
    new = dict.fromkeys(name for name in names if name not in known)
    return {**known, **{name: at for at, name in enumerate(new, max(known.values(), default=-1) + 1)}}


def _refuse_case_twins(known: Classes, classes: Classes, run: Path) -> None:
    spelled = {name.casefold(): name for name in known}.values()
    if twins := case_twins([*spelled, *list(classes)[len(known) :]]):
        raise UserError(
            f"There is a class '{twins[0]}', and some of these images are of '{twins[1]}'. "
            f"Spell it '{twins[0]}' if it is the same class, and give it a name of its own if not.",
            *_renaming_advice(known, run, *twins),
        )


def _renaming_advice(known: Classes, run: Path, old: str, new: str) -> list[str]:
    command = shlex.join(["clt", "rename", str(run), old, new])
    return [f"If '{new}' is the right name, first run: {command}"] * (old in known)


def _white_level(identities: np.ndarray, settled: int | None) -> int | None:
    if settled and (peak := identities["peak"].max(initial=0)) > settled:
        raise UserError(
            f"These images have values up to {peak:,}, but the run reads {settled:,} as white. "
            "Scale them as its earlier images were, or start a new run with a higher data.white_level."
        )
    return settled or white_level_of(identities)


def _check_labels(rows: Rows, record: ImageRecord, classes: Classes, known: Classes, run: Path) -> list[str]:
    """Refuses a new class that is mostly another's images, and notes any other image with two labels."""
    identities, class_ids = (np.append(record[name], rows[name]) for name in ("identity", "class_id"))
    _, first, image_of = np.unique(identities, return_index=True, return_inverse=True)
    first_ids = class_ids[first][image_of][len(identities) - len(rows["identity"]) :]
    has_two, names = first_ids != rows["class_id"], {class_id: name for name, class_id in classes.items()}
    for class_id in np.unique(rows["class_id"][has_two]).tolist():
        own = rows["class_id"] == class_id
        if names[class_id] not in known and has_two[own].mean() > 0.5:
            twin = names[int(np.bincount(first_ids[own & has_two]).argmax())]
            raise UserError(
                f"Most images of '{names[class_id]}' are those of the class '{twin}', so the two would split "
                f"one probability. Deliver them as '{twin}', or leave them out.",
                *_renaming_advice(known, run, twin, names[class_id]),
            )
    if not has_two.any():
        return []
    one, other = names[first_ids[has_two][0]], names[rows["class_id"][has_two][0]]
    return [f"Note: {has_two.sum():,} image(s) have come under two classes, such as '{one}' and '{other}'."]


def _roles(
    rows: Rows,
    record: ImageRecord,
    hashes: np.ndarray,
    is_test: np.ndarray,
    shares: Shares,
) -> np.ndarray:
    """What becomes of each image. A group of near copies keeps the role that it first had."""
    groups, labels, earlier = rows["group"], rows["class_id"], record["role"]
    sides = [Role.TRAIN, Role.TEST, Role.CALIBRATION]
    had = np.stack([record.shares_group(rows, earlier == role) for role in sides])
    free, train = ~had.any(axis=0), ~is_test

    def lowest(keys: np.ndarray, allowed: np.ndarray, share: float, most: int) -> np.ndarray:
        mask = np.zeros_like(is_test)
        mask[train] = lowest_share(keys[train], labels[train], groups[train], allowed[train], share, most)
        return mask

    tests = lowest(hashes, free, shares.test, MOST_FOR_TESTING)
    calibrates = lowest(
        -hashes, free & ~tests & ~np.isin(groups, groups[is_test]), shares.calibration, MOST_FOR_CALIBRATION
    )
    roles = np.select([*had, tests | is_test, calibrates], [*sides, Role.TEST, Role.CALIBRATION], Role.TRAIN)
    is_leak = is_test & np.isin(groups, groups[roles != Role.TEST])
    return np.where((had.sum(axis=0) > 1) | is_leak, Role.UNUSED, roles).astype(np.int8)
