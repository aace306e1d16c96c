"""One pass over the data before training, which finds unreadable images and records what the data was."""

import hashlib
import itertools
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from clt.data.dataset import Split
from clt.data.decoding import fingerprint
from clt.data.identities import identify, joined, read_each, refuse_unreadable, workers_for
from clt.data.scenario import TaskSequence
from clt.data.summary import ClassRecord, Survey
from clt.errors import UserError
from clt.recipe.schema import Data
from clt.runtime import distributed

ADVICE = "Pass --data with the run's own data, or start a new run."
Positions = dict[int, list[int]]
"""Some images, by their class and their place in it, which other classes' changes do not move."""


class Examined(NamedTuple):
    """The readable images of both splits, the training images first."""

    rows: np.ndarray
    """Each one's row in its split."""
    labels: np.ndarray
    is_test: np.ndarray
    identities: np.ndarray
    problems: list[str]


def examine(sequence: TaskSequence, data: Data) -> Examined:
    """Decodes every image of both splits. Each rank takes its share."""
    rows, labels, identities, problems = [], [], [], []
    for split in (sequence.train, sequence.test):
        used = np.flatnonzero(split.labels >= 0)
        own = np.array_split(used, distributed.count())[distributed.rank()]
        found = list(read_each(identify, (split.scan or split.read)(own), workers_for(len(own), data)))
        results = list(itertools.chain.from_iterable(distributed.from_all(found)))
        rows.append(used[np.array([isinstance(each, bytes) for each in results], dtype=bool)])
        labels.append(split.labels[rows[-1]])
        identities.append(b"".join(each for each in results if isinstance(each, bytes)))
        problems += [str(each) for each in results if isinstance(each, UserError)]
    if not data.skip_unreadable:
        refuse_unreadable(problems)
    for label in np.setdiff1d(np.arange(len(sequence.classes)), labels[0]):
        raise UserError(f"None of the training images of '{sequence.classes[label]}' can be read.")
    is_test = np.repeat([False, True], list(map(len, rows)))
    return Examined(np.concatenate(rows), np.concatenate(labels), is_test, joined(identities), problems)


def class_records(split: Split, classes: int, rows: np.ndarray, identities: np.ndarray) -> list[ClassRecord]:
    """`rows` are the split's readable ones, and `identities` theirs."""
    place = np.full(len(split.labels), -1)
    place[rows] = np.arange(len(rows))
    stamps, records = _stamps(split.keeping(place >= 0), range(classes)), []
    for label, own in rows_by_class(split.labels, range(classes)):
        at = place[own]
        sha256 = hashlib.sha256(identities["sha256"][at[at >= 0]].tobytes()).hexdigest()
        skipped = np.flatnonzero(at < 0).tolist()
        records.append(ClassRecord(images=len(own), sha256=sha256, stamp=stamps.get(label), skipped=skipped))
    return records


def rows_by_class(labels: np.ndarray, classes: range) -> Iterator[tuple[int, np.ndarray]]:
    order = labels.argsort(kind="stable")
    ends = np.searchsorted(labels[order], np.arange(classes.start, classes.stop + 1))
    return (
        (label, order[start:end])
        for label, (start, end) in zip(classes, itertools.pairwise(ends), strict=True)
    )


def positions_of(mask: np.ndarray, labels: np.ndarray) -> Positions:
    by_class = rows_by_class(labels, range(labels.max(initial=0) + 1))
    return {label: np.flatnonzero(mask[rows]).tolist() for label, rows in by_class if mask[rows].any()}


def mask_of(positions: Positions, labels: np.ndarray) -> np.ndarray:
    mask = np.zeros(len(labels), dtype=bool)
    for label, rows in rows_by_class(labels, range(labels.max(initial=0) + 1)) if positions else ():
        mask[rows[[at for at in positions.get(label, []) if at < len(rows)]]] = True
    return mask


def with_swaps(sequence: TaskSequence, swapped: Positions) -> TaskSequence:
    """For a validation split, whose two sides are the same rows."""
    if not swapped:
        return sequence
    train, test = sequence.train.labels, sequence.test.labels
    mask = mask_of(swapped, np.maximum(train, test))
    return replace(
        sequence,
        train=replace(sequence.train, labels=np.where(mask, test, train)),
        test=replace(sequence.test, labels=np.where(mask, train, test)),
    )


def as_surveyed(sequence: TaskSequence, survey: Survey, needed: Mapping[str, range]) -> TaskSequence:
    """The images that the run began with. Refuses a change in the named splits' counts or images."""
    for label, (now, then) in enumerate(itertools.zip_longest(sequence.classes, survey.classes)):
        if now != then:
            raise UserError(
                f"The data has changed: class {label} of the order is {now!r}, not {then!r}. {ADVICE}"
            )
    sequence, readable = with_swaps(sequence, survey.swapped), {}
    for name, records in survey.splits.items():
        split = getattr(sequence, name)
        for class_, count, record in zip(survey.classes, split.counts(len(records)), records, strict=True):
            if name in needed and count != record.images:
                raise UserError(
                    f"The data has changed: '{class_}' has {count} {name} images, not {record.images}.",
                    ADVICE,
                )
        skipped = {label: record.skipped for label, record in enumerate(records) if record.skipped}
        readable[name] = split.keeping(~mask_of(skipped, split.labels))
        check_content(readable[name], survey, name, needed.get(name, range(0)))
    return replace(sequence, train=readable["train"], test=readable["test"])


def check_content(split: Split, survey: Survey, name: str, labels: range) -> None:
    """Each rank takes its share of the classes. Files that look untouched are not read."""
    records, stamps = survey.splits[name], _stamps(split, labels)
    own = labels[distributed.rank() :: distributed.count()]
    hashes = {label: hashlib.sha256() for label in own if stamps.get(label, "") != records[label].stamp}
    rows = np.flatnonzero(np.isin(split.labels, list(hashes)))
    results = read_each(fingerprint, (split.scan or split.read)(rows)) if len(rows) else iter(())
    for label, result in zip(split.labels[rows].tolist(), results, strict=True):
        hashes[label].update(result if isinstance(result, bytes) else b"unreadable")
    changed = [label for label, hashed in hashes.items() if hashed.hexdigest() != records[label].sha256]
    for label in sorted(itertools.chain.from_iterable(distributed.from_all(changed))):
        raise UserError(
            f"The data has changed: the {name} images of '{survey.classes[label]}' are not those "
            f"that the run began with. {ADVICE}"
        )


def _stamps(split: Split, labels: range) -> dict[int, str]:
    """For each class whose images are files, a hash of their names, sizes and times."""
    rows = np.flatnonzero(np.isin(split.labels, labels))
    if split.scan or not len(rows) or not isinstance(split.read(rows[:1])[0], str):
        return {}
    hashes = {label: hashlib.sha256() for label in labels}
    for label, image in zip(split.labels[rows].tolist(), split.read(rows), strict=True):
        path = Path(str(image))
        status = path.stat() if path.exists() else None  # a link may lead nowhere
        hashes[label].update(ascii(status and (path.name, status.st_size, status.st_mtime_ns)).encode())
    return {label: hashed.hexdigest() for label, hashed in hashes.items()}
