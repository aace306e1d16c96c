"""What a new run learns about its data in the one pass before training."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from clt.data.holding_out import MOST_FOR_CALIBRATION, lowest_share, whole_groups
from clt.data.identities import decoding_notes, white_level_of
from clt.data.scenario import TaskSequence, first_tasks
from clt.data.summary import Survey
from clt.data.survey import class_records, examine, positions_of, with_swaps
from clt.errors import UserError
from clt.recipe.schema import Data
from clt.store.image_record import ImageRecord, Role, file_of, new_rows


class Surveyed(NamedTuple):
    survey: Survey
    record: bytes
    """The file with a row for each image. A class's id is its place in the order."""
    notes: list[str]


def survey_anew(sequence: TaskSequence, data: Data) -> Surveyed:
    rows, labels, is_test, identities, problems = examine(sequence, data)
    hashes, swapped = identities["file"], {}
    tasks = first_tasks(sequence.tasks, labels)
    for name, mask in (("train", ~is_test), ("test", is_test)) if sequence.domains else ():
        tasks[mask] = sequence.domains[name][rows[mask]]
    part = ImageRecord().grouped(new_rows(identities, labels, tasks, Role.TRAIN))
    groups = part["group"]
    if sequence.domains:
        part["domain"][:] = tasks
    if data.validation:
        held = whole_groups(is_test, hashes, labels, groups, data.validation)
        if not held[tasks == 0].any():
            raise UserError(
                "Task 0 has no validation images, since each class's images are near copies of one another."
            )
        pool = np.maximum(sequence.train.labels, sequence.test.labels)
        swapped = positions_of(np.isin(np.arange(len(pool)), rows[held != is_test]), pool)
        sequence, is_test = with_swaps(sequence, swapped), held

    train = np.flatnonzero(~is_test)[rows[~is_test].argsort()]
    readable = sequence.train.keeping(np.isin(np.arange(len(sequence.train.labels)), rows[train]))
    is_used = replace(sequence, train=readable).train_tasks[rows[train]] >= 0
    used, aside = train[is_used], np.zeros(len(train), dtype=bool)
    free = ~np.isin(groups[used], groups[is_test])
    aside[is_used] = lowest_share(
        hashes[used], labels[used], groups[used], free, data.calibration, MOST_FOR_CALIBRATION
    )
    roles = part["role"]
    roles[is_test], roles[train[aside]], roles[train[~is_used]] = Role.TEST, Role.CALIBRATION, Role.UNUSED

    splits = {
        name: class_records(split, len(sequence.classes), rows[mask], identities[mask])
        for name, split, mask in (("train", sequence.train, ~is_test), ("test", sequence.test, is_test))
    }
    survey = Survey(
        classes=sequence.classes,
        splits=splits,
        swapped=swapped,
        calibrating=positions_of(aside, labels[train]),
        trained_on=_trained_on(groups, tasks, used, is_test, len(sequence.tasks)),
        white_level=data.white_level or white_level_of(identities),
    )
    notes = [
        *(f"Left out: {problem}" for problem in problems),
        *decoding_notes(identities, survey.white_level),
    ]
    return Surveyed(survey, file_of(part), notes)


def _trained_on(
    groups: np.ndarray, tasks: np.ndarray, used: np.ndarray, is_test: np.ndarray, count: int
) -> list[int]:
    _, group_of = np.unique(groups, return_inverse=True)
    first_trained = np.full(len(groups), count)
    np.minimum.at(first_trained, group_of[used], tasks[used])
    since = np.maximum(first_trained[group_of], tasks)[is_test]
    return np.bincount(since, minlength=count)[:count].cumsum().tolist()
