"""What every data source yields: labels at once, and images on request."""

import stat
import unicodedata
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from clt.errors import some

DOMAIN = "domain"
"""The column that names each image's domain."""
RAW_SUFFIXES = (".dng", ".cr2", ".cr3", ".nef", ".nrw", ".arw", ".raf", ".orf", ".rw2", ".pef", ".srw")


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


ByClass = Mapping[str, Sequence[ImageRef]]


class Labelled(NamedTuple):
    images: list[ImageRef]
    labels: np.ndarray

    def keeping(self, mask: np.ndarray) -> "Labelled":
        return Labelled([self.images[row] for row in np.flatnonzero(mask)], self.labels[mask])


def read_encoded(image: str | Span | Blob) -> bytes:
    if isinstance(image, Blob):
        return image.content
    if isinstance(image, str):
        if not stat.S_ISREG(Path(image).stat().st_mode):  # a pipe would never end
            raise ValueError("it is not a regular file")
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
    scan: Callable[[np.ndarray], Iterable[ImageRef]] | None = None
    """A cheaper `read` for images that are looked at once and dropped."""
    domains: Callable[[], Sequence[str]] | None = None
    """Gives each row's domain, if the data names them."""

    @classmethod
    def of(cls, images: ByClass, classes: Sequence[str]) -> "Split":
        """From each class's images, by name."""
        joined = [image for name in classes for image in images.get(name, [])]
        labels = np.repeat(np.arange(len(classes)), [len(images.get(name, [])) for name in classes])
        return cls(labels, lambda rows: [joined[row] for row in rows])

    def keeping(self, mask: np.ndarray) -> "Split":
        return replace(self, labels=np.where(mask, self.labels, -1))

    def relabelled(self, new_labels: Sequence[int] | np.ndarray) -> "Split":
        return replace(self, labels=np.append(new_labels, -1)[self.labels])  # the last entry keeps -1 at -1

    def counts(self, classes: int) -> np.ndarray:
        return np.bincount(self.labels[self.labels >= 0], minlength=classes)

    def images_of(self, labels: range) -> Labelled:
        return self.images_at((self.labels >= labels.start) & (self.labels < labels.stop))

    def images_at(self, mask: np.ndarray) -> Labelled:
        rows = np.flatnonzero(mask)
        return Labelled(self.read(rows), self.labels[rows])


@dataclass(frozen=True)
class Dataset:
    description: str
    classes: list[str]
    """Names, in the data's standard order."""
    train: Split
    test: Split | None = None
    tested_on: str = ""
    """Where the test split comes from, such as "val/"."""
    left_out: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """The files, or rows, that are in neither split, under the reason."""

    @classmethod
    def of(cls, description: str, train: ByClass, test: ByClass, tested_on: str) -> "Dataset":
        classes = sorted({*train, *test})
        tests = Split.of(test, classes) if test else None
        return cls(description, classes, Split.of(train, classes), tests, tested_on if test else "")

    def describe(self) -> str:
        return f"{self.description}, tested on {self.tested_on}" if self.tested_on else self.description


def left_out_notes(left_out: Mapping[str, Sequence[str]]) -> list[str]:
    return [f"Left out {len(names):,} {reason}: {some(names)}" for reason, names in left_out.items() if names]


def class_name(text: str) -> str:
    """macOS stores an accent apart from its letter, and a spreadsheet's cell may end in a space."""
    return unicodedata.normalize("NFC", text).strip()


def case_twins(names: Iterable[str]) -> tuple[str, str] | None:
    """The first two names that differ only by case."""
    spellings: dict[str, str] = {}
    return next(
        ((first, name) for name in names if (first := spellings.setdefault(name.casefold(), name)) != name),
        None,
    )
