"""Finds each image's domain, in a `domain` column or among the folders above it."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from clt.data.dataset import Split, class_name
from clt.errors import UserError, unknown


def domains_of(split: Split, names: Sequence[str], root: str) -> np.ndarray:
    """Each row's position in `names`, or -1 for a row of another domain."""
    position = {class_name(name): at for at, name in enumerate(names)}
    found = _candidates(split, Path(root))
    return np.array([next((position[each] for each in row if each in position), -1) for row in found], int)


def refuse_empty_domains(train: Split, domains: np.ndarray, names: Sequence[str], root: str) -> None:
    for at in np.setdiff1d(np.arange(len(names)), domains[train.labels >= 0]):
        present = {name for row in _candidates(train, Path(root)) for name in row}
        raise UserError(
            f"scenario.domains: {unknown('domain', names[at], sorted(present))}",
            "A domain is a folder above the classes' folders, or a value of the column `domain`.",
        )


def _candidates(split: Split, root: Path) -> list[list[str]]:
    """For each row, the names that could be its domain, the likeliest first."""
    if split.domains:
        return [[class_name(name)] for name in split.domains()]
    if split.scan or not isinstance(next(iter(split.read(np.arange(len(split.labels))[:1])), ""), str):
        raise UserError("The recipe has scenario.domains, but the data has no column `domain`.")
    depth = len((root if root.is_dir() else root.parent).parts)
    paths = split.read(np.arange(len(split.labels)))
    return [[class_name(name) for name in Path(str(path)).parts[depth:-1]] for path in paths]
