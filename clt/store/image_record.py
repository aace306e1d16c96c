"""One record of every image that a run has met, whether its recipe or `clt learn` brought it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from enum import IntEnum
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import safe_open
from safetensors.numpy import save

from clt.data.sketches import SKETCH_BYTES, near_copies

IMAGES = "images.safetensors"
UNKNOWN = -1
"""In any column: a fact that was never recorded."""
COLUMNS = {
    "identity": np.int64,
    "group": np.int64,
    "file_key": np.int64,
    "class_id": np.int32,
    "task": np.int32,
    "domain": np.int16,
    "role": np.int8,
}

Part = Mapping[str, np.ndarray] | Path
"""The rows that a recipe or one delivery brought: their columns, or the file that holds them."""


class Role(IntEnum):
    TRAIN = 0
    TEST = 1
    CALIBRATION = 2
    UNUSED = 3
    """Left out by the scenario, or a near copy of images on two sides of a split."""


def unknown_rows(count: int, **known: Any) -> dict[str, np.ndarray]:
    """A part with the columns that are given, and UNKNOWN in the others."""
    columns: dict[str, np.ndarray] = {
        name: np.full(count, known.get(name, UNKNOWN), kind) for name, kind in COLUMNS.items()
    }
    blank = np.broadcast_to(np.int8(0), (count, SKETCH_BYTES))  # which is near to nothing
    return columns | {"sketch": blank, "merged": np.empty((0, 2), np.int64)}


def new_rows(identities: np.ndarray, class_ids: np.ndarray, task: Any, role: Any) -> dict[str, np.ndarray]:
    """A part for these images, each in a group with its exact copies only."""
    rows = unknown_rows(
        len(identities),
        identity=identities["pixels"],
        group=identities["pixels"],
        file_key=identities["file"] ^ class_ids,
        class_id=class_ids,
        task=task,
        domain=0,
        role=role,
    )
    return rows | {"sketch": identities["sketch"]}


@dataclass(frozen=True)
class ImageRecord:
    """Its columns are read when they are asked for. docs/run-format.md describes them."""

    parts: Sequence[Part] = ()

    def __getitem__(self, name: str) -> np.ndarray:
        pieces = [unknown_rows(0)[name], *(_read(part, name) for part in self.parts)]
        column = np.concatenate(pieces)
        for part in self.parts if name == "group" else ():
            if len(merged := _read(part, "merged")):
                rows = np.flatnonzero(np.isin(column, merged[:, 0]))
                column[rows] = merged[np.searchsorted(merged[:, 0], column[rows]), 1]
        return column

    def is_repeat(self, rows: Mapping[str, np.ndarray]) -> np.ndarray:
        """Whether each row's image has come before under the same class: in the run, or in an earlier row."""
        keys = rows["identity"] ^ rows["class_id"]
        is_first = np.zeros(len(keys), dtype=bool)
        is_first[np.unique(keys, return_index=True)[1]] = True
        is_known = np.isin(keys, self["identity"] ^ self["class_id"])
        return ~is_first | is_known | np.isin(rows["file_key"], self["file_key"])

    def grouped(self, rows: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
        """A new part, whose images have been grouped with each other and with the record's.

        A group is named by its lowest identity. Earlier files never change, so this one says which of their
        groups it merges into which.
        """
        whole = ImageRecord([*self.parts, rows])
        before = whole["group"]
        known = before != UNKNOWN
        numbers = near_copies(whole["sketch"][known], linked_by=[before[known], whole["identity"][known]])
        lowest = np.full(len(numbers), np.iinfo(np.int64).max)
        np.minimum.at(lowest, numbers, before[known])
        after, first = before.copy(), len(before) - len(rows["group"])
        after[known] = lowest[numbers]
        changes = np.stack([before, after], axis=1)[:first]
        merged = np.unique(changes[changes[:, 0] != changes[:, 1]], axis=0)
        return {**rows, "group": after[first:], "merged": merged}

    def shares_group(self, part: Mapping[str, np.ndarray], chosen: np.ndarray) -> np.ndarray:
        """Whether each row of a `grouped` part is in a group with one of the record's `chosen` rows."""
        return np.isin(part["group"], ImageRecord([*self.parts, part])["group"][: len(chosen)][chosen])


def file_of(part: Mapping[str, np.ndarray]) -> bytes:
    return save({name: np.ascontiguousarray(column) for name, column in part.items()})


def _read(part: Part, name: str) -> np.ndarray:
    if not isinstance(part, Path):
        return part[name]
    with safe_open(part, "np") as file:
        return file.get_tensor(name)
