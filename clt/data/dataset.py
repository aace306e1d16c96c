"""What every data source yields: labels at once, and images on request."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

TEST_SPLITS = ("test", "val", "validation", "valid")
"""The first of these that has labels is evaluated on."""


class Span(NamedTuple):
    """An encoded image inside a larger file."""

    path: str
    offset: int
    length: int


class Blob(NamedTuple):
    """An encoded image in memory, with the name that an error calls it by."""

    name: str
    content: bytes


ImageRef = str | Span | Blob | np.ndarray
"""A file's path, an encoded image, or H x W x 3 pixels."""


def read_encoded(image: str | Span | Blob) -> bytes:
    if isinstance(image, Blob):
        return image.content
    if isinstance(image, str):
        return Path(image).read_bytes()
    with Path(image.path).open("rb") as file:
        file.seek(image.offset)
        return file.read(image.length)


@dataclass(frozen=True)
class Split:
    labels: np.ndarray
    """Each row's index into the data set's classes, or -1 for a row that belongs to none."""
    read: Callable[[np.ndarray], list[ImageRef]]
    """Takes row numbers in ascending order."""

    def keeping(self, mask: np.ndarray) -> "Split":
        return Split(np.where(mask, self.labels, -1), self.read)


@dataclass(frozen=True)
class Dataset:
    description: str
    classes: list[str]
    """Names, in the data's standard order."""
    train: Split
    test: Split | None
