"""Finds each image's domain, in a `domain` column or among the folders above its class."""

from collections.abc import Mapping, Sequence
from itertools import compress
from pathlib import Path

import numpy as np

from clt.data.dataset import Split, class_name
from clt.errors import UserError, unknown


def find_domains(
    splits: Mapping[str, Split], classes: Sequence[str], names: Sequence[str], root: Path
) -> dict[str, np.ndarray]:
    """For each split, each row's position in `names`, or -1. Every name must have training images."""
    position = {class_name(name): at for at, name in enumerate(names)}
    found = {name: _candidates(split, set(classes), root) for name, split in splits.items()}
    present = {name for row in compress(found["train"], splits["train"].labels >= 0) for name in row}
    for name in (name for name in position if name not in present):
        raise UserError(
            f"scenario.domains: {unknown('domain', name, sorted(present))}",
            "A domain is a folder above the classes' folders, or a value of the column `domain`.",
        )
    return {
        name: np.array([next((position[each] for each in row if each in position), -1) for row in rows], int)
        for name, rows in found.items()
    }


def _candidates(split: Split, classes: set[str], root: Path) -> list[list[str]]:
    """The names that could be each row's domain. Validation may yet swap in a row that has no label."""
    if split.domains:
        return [[class_name(name)] for name in split.domains()]
    rows = np.arange(len(split.labels))
    if split.scan or not all(isinstance(each, str) for each in split.read(rows[:1])):
        raise UserError("The recipe has scenario.domains, but the data has no column `domain`.")
    depth = len((root if root.is_dir() else root.parent).parts)
    above = ([*map(class_name, Path(str(path)).parts[depth:-1])] for path in split.read(rows))
    return [folders[:-1] if classes & set(folders[-1:]) else folders for folders in above]
