"""Decides what a folder is from what it holds. It refuses where two readings are plausible."""

import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from functools import cache, partial
from pathlib import Path

from clt.data.dataset import Dataset, Split
from clt.data.folders import find_split_folders, images_by_class, is_container, shared_folders
from clt.data.label_files import Entry, Finder, entries_of, is_one_to_one, label_folders, settled
from clt.data.listing import IMAGE_SUFFIXES, NO_IMAGE, Listing, list_folder
from clt.data.split_names import TRAIN, TRAIN_AND_VAL, choose_splits, qualifier, split_of
from clt.data.table import SUFFIXES, Table, read_table
from clt.errors import UserError, some
from clt.recipe.schema import Data

ANNOTATIONS = (*SUFFIXES, ".json", ".xml", ".mat")
NO_LABELS = ("readme", "licen", "submission")
UNLABELLED, IN_NO_CLASS = "image(s) with no label", "image(s) that lie in no class's folder, or in no list"
OUTSIDE_SPLITS = "image(s) that lie outside the splits"
CELLS = [re.compile(each) for each in (r'[^,;|"\s]+', r'[^,;|"\t\n]+', r".+\.\w+(?= )")]
ByClass = dict[str, list[str]]


def open_label_file(file: Path, label: str | None) -> Dataset | None:
    """A file that the user has named as the data."""
    if file.suffix.lower() not in SUFFIXES:
        return None
    finder = Finder(cache(partial(list_folder, file.parent)))

    def is_image(cell: str) -> bool:
        return cell.lower().endswith(IMAGE_SUFFIXES) or bool(finder.matches(cell, file.parent))

    table = read_table(file, label, is_image)
    if table is None or (table.labels is None and table.columns):
        raise UserError(
            f"{file} needs a header with the columns 'path' and '{label or 'label'}', and rows below it. "
            "If the labels' column has another name, set data.label."
        )
    return _from_entries(settled(list(entries_of(table, finder, None)), str(file)), file.name, file)


def open_folder(root: Path, data: Data, known: Collection[str]) -> Dataset | None:
    """`known` are the classes of the run that the images are for."""
    listing = list_folder(root)
    return _Reader(listing, data, known).dataset() if listing.images else None


class _Reader:
    def __init__(self, listing: Listing, data: Data, known: Collection[str]) -> None:
        self.listing, self.root, self.data, self.known = listing, listing.root, data, known
        self.finder = Finder(lambda: listing)
        self.split_folders = find_split_folders(listing, known)
        self.tables = list(self._tables())
        self.used: list[Path] = []
        """The label files that the reading rests on."""
        self.left_out: dict[str, list[str]] = {}

    def dataset(self) -> Dataset:
        labelled = [table for table in self.tables if table.labels or self._is_list_of_a_split(table)]
        if self.split_folders and not (self.data.label and labelled) and self._has_class_folders():
            dataset = self._from_split_folders(labelled)
        elif labelled and (self.data.label or not self._folders_decide(labelled)):
            dataset = self._from_label_files(labelled)
        elif self.split_folders:
            name = self.split_folders.splits.train or self.split_folders.splits.tests[0]
            raise self._unlabelled(f"{name}/ in {self.root} holds no class folders.")
        else:
            dataset = self._from_class_folders()
        return self._accounted(dataset)

    def _tables(self) -> Iterator[Table]:
        """Those beside the images' folders, in a split's folder, or in a folder of their own there."""
        images, splits = self.listing.images, self.split_folders
        above = {parts[:depth] for parts in images for depth in range(len(parts) + 1)}
        shared = shared_folders(filter(None, images))
        places = {shared[:depth] for depth in range(len(shared) + 1)}
        places |= (
            {parts[: splits.depth + 1] for parts in images if splits.split_of(parts)} if splits else set()
        )
        for parts, files in sorted(self.listing.others.items()):
            if parts not in places and not (
                parts[:-1] in places and (parts not in above or _is_for_labels(parts[-1]))
            ):
                continue
            for file in map(Path, files):
                if file.suffix.lower() not in SUFFIXES or _holds_no_labels(file) or not file.is_file():
                    continue
                if file.suffix == ".txt" and self.finder.has_stem(file.stem):  # one image's own notes
                    continue
                is_image = partial(self._is_image, beside=file.parent)
                with file.open(encoding="utf-8-sig", errors="replace") as opened:
                    head = opened.read(4096)
                # Only a file that names images is parsed, so that a fault in any other does not matter.
                if any(is_image(cell.strip()) for pattern in CELLS for cell in pattern.findall(head)):
                    yield from filter(None, [read_table(file, self.data.label, is_image)])

    def _is_image(self, cell: str, beside: Path) -> bool:
        return bool(cell and self.finder.matches(cell, beside))

    def _is_list_of_a_split(self, table: Table) -> bool:
        """Paths alone, whose folders are the classes."""
        if table.columns and not table.splits:
            return False
        folders = {
            Path(each).parent.name
            for path in table.paths[:99]
            for each in self.finder.matches(path, table.file.parent)
        }
        has_classes = not any(
            is_container(name) or split_of(name) or name == self.root.name for name in folders
        )
        return has_classes and bool(table.splits or self._split_name(table))

    def _split_name(self, table: Table) -> str | None:
        names = (table.file.stem, *reversed(table.file.relative_to(self.root).parts[:-1]))
        return next((name for name in names if split_of(name)), None)

    def _classes_in(self, split: str, also_known: Collection[str] = ()) -> ByClass:
        assert self.split_folders
        folders, known = self.split_folders.folders[split], {*self.known, *also_known}
        # A split often holds one more folder of its own name.
        folders = {
            parts[1:] if parts[:1] == (split,) and split not in known else parts: v
            for parts, v in folders.items()
        }
        place = self.root.joinpath(*min(each for each in self.split_folders.paths if each[-1] == split))
        found = images_by_class(folders, place, self.data.classes_from, known)
        return (
            {} if len(found) == 1 and found.keys().isdisjoint(known) and is_container(min(found)) else found
        )

    def _has_class_folders(self) -> bool:
        """Hugging Face's `metadata` file labels a split however its images are laid out."""
        assert self.split_folders
        first = self.split_folders.splits.train or self.split_folders.splits.tests[0]
        if any(
            each.labels and each.file.stem == "metadata" and self._split_name(each) == first
            for each in self.tables
        ):
            return False
        return bool(self._classes_in(first))

    def _folders_decide(self, tables: Sequence[Table]) -> bool:
        tops = {parts[0] for parts in self.listing.images if parts}
        gives_splits = any(table.splits or self._split_name(table) for table in tables)
        return bool(self.data.classes_from) and len(tops) > 1 and not (gives_splits or self.split_folders)

    def _from_split_folders(self, tables: Sequence[Table]) -> Dataset:
        assert self.split_folders
        name, tests = self.split_folders.splits
        train, test, tested_on = self._classes_in(name) if name else {}, dict[str, list[str]](), ""
        for candidate in tests:
            split = split_of(candidate)
            own = [
                table for table in tables if table.labels and split_of(self._split_name(table) or "") == split
            ]
            test = self._classes_in(candidate, train) or _by_class(self._entries(own), split)
            if test:
                tested_on = f"{candidate}/"
                break
            self.left_out[f"image(s) of {candidate}/, which has no labels"] = self._images_of(candidate)
        for other in self.split_folders.folders.keys() - {
            name,
            *tests[: tests.index(tested_on[:-1]) + 1 if test else None],
        }:
            self.left_out[f"image(s) of the unused split {other}/"] = self._images_of(other)
        self.left_out[OUTSIDE_SPLITS] = [
            image
            for parts, images in self.listing.images.items()
            if not self.split_folders.split_of(parts)
            for image in images
        ]
        self._refuse_false_classes(train)
        return Dataset.of("class folders", train, test, tested_on)

    def _from_class_folders(self) -> Dataset:
        found = images_by_class(self.listing.images, self.root, self.data.classes_from, self.known)
        if not found:
            raise self._unlabelled(f"{self.root} holds images, but no class folders.")
        self._refuse_false_classes(found)
        return Dataset.of("class folders", found, {}, "")

    def _from_label_files(self, tables: Sequence[Table]) -> Dataset:
        names = [self._split_name(table) for table in tables]
        chosen = choose_splits(set(filter(None, names)), self.root)
        if chosen.train or all(names):
            tables = [
                table
                for table, name in zip(tables, names, strict=True)
                if name and name in (chosen.train, *chosen.tests)
            ]
        entries = self._entries(tables)
        source = " and ".join(str(file.relative_to(self.root)) for file in self.used)
        pairs = {(label, folder) for label, folder in label_folders(entries) if not _is_no_class(folder)}
        is_metadata = all(file.stem == "metadata" for file in self.used)
        if len({folder for _, folder in pairs}) > 1 and not (
            is_one_to_one(pairs) or self.data.label or is_metadata
        ):
            raise UserError(
                f"In {self.root}, the labels in {source} differ from the images' folders.",
                "For the file's labels, name their column, as in --set data.label=label.",
                "For the folders, move the file away.",
            )
        return _from_entries(entries, f"labels from {source}", self.root)

    def _entries(self, tables: Sequence[Table]) -> list[Entry]:
        splits = [split_of(self._split_name(table) or "") for table in tables]
        if len({TRAIN if split in (None, TRAIN_AND_VAL) else split for split in splits}) < len(splits):
            raise UserError(
                f"Several files in {self.root} label the same split: "
                f"{some([str(each.file) for each in tables])}. "
                "Name one of them as the data, or move the others away."
            )
        entries: list[Entry] = []
        for table, split in zip(tables, splits, strict=True):
            found = list(entries_of(table, self.finder, split))
            if not (split or table.splits) and self.split_folders:
                found = [each._replace(split=self.finder.split_of(each.image) or TRAIN) for each in found]
            entries += found
            self.used.append(table.file)
        return settled(entries, some([str(table.file) for table in tables]))

    def _images_of(self, split: str) -> list[str]:
        assert self.split_folders
        return [image for images in self.split_folders.folders[split].values() for image in images]

    def _refuse_false_classes(self, classes: ByClass) -> None:
        """A folder of all the images, or numbered shards of them, whose labels lie elsewhere."""
        new = sorted(set(classes) - set(self.known))
        annotations = self._annotations()
        if any(map(is_container, new)) and (annotations or not self.data.classes_from):
            advice = " If it is one, add --set data.classes_from=top." * (not annotations)
            raise self._unlabelled(
                f"{next(filter(is_container, new))}/ in {self.root} does not look like a class.{advice}"
            )
        are_shards = self.tables and len({name.rstrip("0123456789") for name in classes}) == 1
        is_lone = len(classes) == 1 and any(Path(each).parent == self.root for each in annotations)
        if new and not self.data.classes_from and (are_shards or is_lone):
            raise self._unlabelled(
                f"The folders in {self.root} ({some(new)}) may not be its classes. "
                "If they are, add --set data.classes_from=top."
            )

    def _annotations(self) -> list[str]:
        files = self.listing.every_other()
        return [
            each for each in files if each.lower().endswith(ANNOTATIONS) and not _holds_no_labels(Path(each))
        ]

    def _unlabelled(self, problem: str) -> UserError:
        if table := next((each for each in self.tables if each.columns), None):
            advice = (
                f"If {table.file} has the labels, name their column with --set data.label=NAME. "
                f"It has: {some(table.columns, 12)}."
            )
        elif files := self._annotations():
            advice = (
                f"clt finds no labels that it can read in {some(files)}. "
                "Write them to a CSV file with the columns path and label."
            )
        else:
            advice = "Move each image into a folder named after its class, or list the images in a CSV file."
        return UserError(f"{problem} {advice}")

    def _accounted(self, dataset: Dataset) -> Dataset:
        left_out = {**dataset.left_out, **self.left_out}
        placed = {name for names in left_out.values() for name in names}
        for split in filter(None, (dataset.train, dataset.test)):
            placed.update(map(str, split.images_of(range(len(dataset.classes))).images))
        left_out[IN_NO_CLASS] = [image for image in self.listing.every_image() if image not in placed]
        left_out[NO_IMAGE] = [file for file in self.listing.every_other() if Path(file) not in self.used]
        return replace(dataset, left_out=left_out | self.listing.skipped)


def _from_entries(entries: Sequence[Entry], description: str, place: Path) -> Dataset:
    train, tests = choose_splits({entry.split for entry in entries if entry.label}, place)
    tested_on = tests[0] if tests else ""
    left_out: dict[str, list[str]] = {}
    for image, label, split, _ in entries:
        if not label or split not in (train, tested_on):
            left_out.setdefault(f"image(s) of the unused split {split}" if label else UNLABELLED, []).append(
                image
            )
    if not (train or tests):
        raise UserError(f"{place} labels no image.")
    dataset = Dataset.of(description, _by_class(entries, train), _by_class(entries, tested_on), tested_on)
    domains = {entry.image: entry.domain for entry in entries if entry.domain}

    def with_domains(split: Split) -> Split:
        images = split.images_at(split.labels >= 0).images
        return replace(split, domains=lambda: [domains.get(str(image), "") for image in images])

    if domains:
        test = dataset.test and with_domains(dataset.test)
        dataset = replace(dataset, train=with_domains(dataset.train), test=test)
    return replace(dataset, left_out=left_out)


def _by_class(entries: Sequence[Entry], split: str | None) -> ByClass:
    found: ByClass = {}
    for entry in entries:
        if entry.label and entry.split == split:
            found.setdefault(entry.label, []).append(entry.image)
    return found


def _is_no_class(folder: str) -> bool:
    return is_container(folder) or bool(split_of(folder) and all(map(is_container, qualifier(folder))))


def _is_for_labels(folder: str) -> bool:
    return folder.lower() in ("annotations", "labels", "meta", "splits")


def _holds_no_labels(file: Path) -> bool:
    return any(word in file.name.lower() for word in NO_LABELS)
