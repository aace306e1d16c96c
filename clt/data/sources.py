"""Recognises what `data.root` holds."""

from collections.abc import Callable, Collection
from dataclasses import replace
from pathlib import Path

import numpy as np

from clt.data.cifar import ARCHIVES, load_cifar, open_cifar
from clt.data.dataset import Dataset, left_out_notes
from clt.data.downloads import LABELS, SOURCES, download, is_to_fetch
from clt.data.layouts import open_folder, open_label_file
from clt.errors import UserError, some, unknown
from clt.recipe.loading import NAMED_SOURCE
from clt.recipe.schema import Data
from clt.runtime.randomness import Seeds

SAMPLES = Path(__file__).with_name("shipped")
LAYOUTS = (
    "The data may be any of these:",
    "  class folders   CLASS/*.jpg, or train/CLASS/*.jpg with val/CLASS/*.jpg or test/CLASS/*.jpg",
    "  parquet shards  train-*.parquet, and test-*.parquet or validation-*.parquet",
    "  a label file    a CSV file with the columns path and label, or lines of a path and a label",
    "  CIFAR archives  cifar-100-python or cifar-10-batches-py, packed or unpacked",
)

Source = Callable[[str], Dataset | None]
"""Opens a `data.root` if it knows it."""


def open_source(data: Data, first_choice: Source = lambda _: None, known: Collection[str] = ()) -> Dataset:
    """The data as it is, with or without either split. `known` are the classes of the run that it is for."""
    if data.root is None:
        raise UserError("The recipe names no data. Set data.root, or pass --data DIR.")
    if dataset := first_choice(data.root):
        return dataset
    root = _path(data.root)
    if data.download in SOURCES and is_to_fetch(root):
        download(data.download, root)
    if (root / LABELS).is_file():
        dataset = open_label_file(root / LABELS, data.label)
    elif root.exists():
        from clt.data.parquet import open_parquet  # pyarrow is slow to import, and `predict` needs none

        dataset = open_parquet(root, data.label) or open_cifar(root, data.download)
        dataset = dataset or (
            open_folder(root, data, known) if root.is_dir() else open_label_file(root, data.label)
        )
    if dataset is None and data.download in ARCHIVES:
        dataset = load_cifar(data.download, root, download=True)
    if dataset is None:
        problem = f"{root} holds no data that clt knows." if root.exists() else f"There is no folder {root}."
        advice = "Name another place; for a recipe or a stored run, with --data DIR."
        raise UserError(f"{problem} {advice}", *data.obtain.strip().splitlines(), *LAYOUTS)
    return dataset


def open_dataset(data: Data, first_choice: Source = lambda _: None) -> Dataset:
    """The data for a whole sequence of tasks: every class can be learned, and there is a test split."""
    dataset = open_source(data, first_choice)
    refuse_untrained(dataset, [])
    if len(dataset.classes) == 1:
        raise UserError(f"{data.root} holds one class, '{dataset.classes[0]}', and a run needs two or more.")
    if data.validation:
        return _held_out(dataset, data.validation)
    if dataset.test is None:
        raise UserError(
            f"{data.root} has no labelled test or validation split. Add one, or hold a tenth of the training "
            "images out with --set data.validation=0.1.",
            *left_out_notes(dataset.left_out),
        )
    return dataset


def refuse_untrained(dataset: Dataset, known: list[str]) -> None:
    if dataset.test and not (dataset.train.labels >= 0).any():
        raise UserError(f"The data has a test split, {dataset.tested_on}, but no training images.")
    counts = zip(dataset.classes, dataset.train.counts(len(dataset.classes)), strict=True)
    if strangers := [f"'{name}'" for name, count in counts if not count and name not in known]:
        raise UserError(
            f"The test split has classes that the training images lack: {some(strangers)}. "
            "Classes are matched by name: rename or remove them."
        )


def _path(root: str) -> Path:
    if not NAMED_SOURCE.match(root):
        return Path(root)
    samples = {f"sample:{folder.name}": folder for folder in SAMPLES.iterdir()}
    if root not in samples:
        raise UserError(f"{unknown('data source', root, samples)} For a plugin's source, list the plugin.")
    return samples[root]


def _held_out(dataset: Dataset, share: float) -> Dataset:
    """Evaluates on a share of each class's training images, the same whatever the recipe's seed."""
    held = np.zeros(len(dataset.train.labels), dtype=bool)
    for label, name in enumerate(dataset.classes):
        rows = (
            Seeds((name,)).generator("validation").permutation(np.flatnonzero(dataset.train.labels == label))
        )
        held[rows[: min(max(1, round(share * len(rows))), len(rows) - 1)]] = True
    train, test = dataset.train.keeping(~held), dataset.train.keeping(held)
    unused = {"split, since data.validation takes its place": [dataset.tested_on] * bool(dataset.tested_on)}
    tested_on = f"{share:.0%} of train, held out"
    return replace(
        dataset, train=train, test=test, tested_on=tested_on, left_out={**dataset.left_out, **unused}
    )
