"""Matches the rows of label files to the images that they name."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from clt.data.dataset import class_name
from clt.data.folders import is_container
from clt.data.listing import IMAGE_SUFFIXES, Listing
from clt.data.split_names import TRAIN, split_of
from clt.data.table import Table
from clt.errors import UserError, some

UNLABELLED = ("-1", "nan")


class Entry(NamedTuple):
    image: str
    label: str | None
    split: str
    domain: str | None = None


class Finder:
    """Finds an image by the end of its path, with or without its suffix."""

    def __init__(self, listing: Callable[[], Listing]) -> None:
        self._listing = listing

    @cached_property
    def _by_stem(self) -> dict[str, list[str]]:
        found: dict[str, list[str]] = {}
        for image in self._listing().every_image():
            found.setdefault(_without_suffix(image.rpartition(os.sep)[2]), []).append(image)
        return found

    @cached_property
    def _root(self) -> Path:
        return self._listing().root

    def has_stem(self, stem: str) -> bool:
        return stem in self._by_stem

    def matches(self, cell: str, beside: Path, split: str | None = None) -> list[str]:
        path = cell.replace("\\", "/")
        with suppress(OSError, ValueError):  # a cell need not be a valid path
            if path != _without_suffix(path) and (exact := beside / path).is_file():
                return [str(exact)]
        ending = os.sep + path.lstrip("./").replace("/", os.sep)
        found = [
            image
            for image in self._by_stem.get(_without_suffix(path.rpartition("/")[2]), [])
            if image.endswith(ending) or _without_suffix(image).endswith(ending)
        ]
        if len(found) > 1:
            found = [each for each in found if self.split_of(each) == split] or found
            found = [each for each in found if is_container(Path(each).parent.name)] or found
        return found

    def split_of(self, image: str) -> str | None:
        folders = Path(image).parent.parts[len(self._root.parts) :]
        return next(filter(None, map(split_of, folders)), None)


def entries_of(table: Table, finder: Finder, split: str | None) -> Iterator[Entry]:
    """`split` is the one that the file's name or place gives. With no labels, folders give them."""
    for row, (line, path) in enumerate(zip(table.lines, table.paths, strict=True)):
        place, own_split = f"{table.file}, line {line}", table.splits[row] if table.splits else split
        if not path:
            raise UserError(f"{place}: the row has no path.")
        found = finder.matches(path, table.file.parent, own_split or TRAIN)
        if not found:
            raise UserError(
                f"{place}: there is no file {table.file.parent / path}. Paths start at its folder."
            )
        if len(found) > 1:
            raise UserError(f"{place}: '{path}' could be {some(found)}. Give its whole path.")
        label = class_name(table.labels[row] if table.labels else Path(found[0]).parent.name)
        if not label and (own_split or TRAIN) == TRAIN:
            raise UserError(f"{place}: the row has no label.")
        known = None if label.lower() in ("", *UNLABELLED) else label
        yield Entry(found[0], known, own_split or TRAIN, table.domains[row] if table.domains else None)


def settled(entries: Sequence[Entry], source: str) -> list[Entry]:
    """Refuses an image with two labels. Numbers take their folders' names, where that is one to one."""
    labels: dict[str, str] = {}
    for image, label, *_ in entries:
        if label and labels.setdefault(image, label) != label:
            raise UserError(f"{source} gives {image} two labels, '{labels[image]}' and '{label}'. Keep one.")
    pairs = label_folders(entries)
    if not (is_one_to_one(pairs) and len(pairs) > 1 and all(label.isdecimal() for label, _ in pairs)):
        return list(entries)
    names = dict(pairs)
    return [entry._replace(label=entry.label and names[entry.label]) for entry in entries]


def label_folders(entries: Sequence[Entry]) -> set[tuple[str, str]]:
    """Each label with the names of the folders that its images lie in."""
    pairs = {(label, image.rpartition(os.sep)[0]) for image, label, *_ in entries if label}
    return {(label, class_name(Path(folder).name)) for label, folder in pairs}


def is_one_to_one(pairs: set[tuple[str, str]]) -> bool:
    return len(pairs) == len({first for first, _ in pairs}) == len({second for _, second in pairs})


def _without_suffix(name: str) -> str:
    return name.rpartition(".")[0] if name.lower().endswith(IMAGE_SUFFIXES) else name
