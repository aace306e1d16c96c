"""Recognises what `data.root` holds."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from clt.data.cifar import load_cifar, open_cifar
from clt.data.dataset import Dataset
from clt.data.folders import open_folders
from clt.data.parquet import open_parquet
from clt.errors import UserError, unknown
from clt.randomness import Seeds
from clt.recipe.loading import SAMPLE_PREFIX
from clt.recipe.schema import Data

SAMPLES = Path(__file__).with_name("shipped")
LAYOUTS = """Pass --data DIR, or set data.root, with one of these in the folder:
  class folders   train/CLASS/*.jpg, and val/CLASS/*.jpg or test/CLASS/*.jpg
  parquet shards  train-*.parquet, and test-*.parquet or validation-*.parquet
  CIFAR archives  cifar-100-python or cifar-10-batches-py, packed or unpacked"""


def open_dataset(data: Data) -> Dataset:
    root = _root(data.root)
    dataset = None
    if root.is_dir():
        dataset = open_parquet(root, data.label) or open_cifar(root, data.download) or open_folders(root)
    if dataset is None and data.download:
        dataset = load_cifar(data.download, root, download=True)
    if dataset is None:
        problem = f"{root} holds no data that clt knows." if root.exists() else f"There is no folder {root}."
        raise UserError("\n".join(filter(None, [problem, data.obtain.strip(), LAYOUTS])))
    if data.validation:
        return _held_out(dataset, data.validation)
    if dataset.test is None:
        raise UserError(
            f"{root} has no labelled test or validation split. Add one, or hold a tenth of the training "
            "images out with --set data.validation=0.1."
        )
    return dataset


def _root(root: str) -> Path:
    if not root.startswith(SAMPLE_PREFIX):
        return Path(root)
    samples = {SAMPLE_PREFIX + folder.name: folder for folder in SAMPLES.iterdir()}
    if root not in samples:
        raise UserError(unknown("sample", root, samples))
    return samples[root]


def _held_out(dataset: Dataset, share: float) -> Dataset:
    """Evaluates on a share of each class's training images, the same whatever the recipe's seed."""
    held = np.zeros(len(dataset.train.labels), dtype=bool)
    for label, name in enumerate(dataset.classes):
        rows = (
            Seeds((name,)).generator("validation").permutation(np.flatnonzero(dataset.train.labels == label))
        )
        held[rows[: min(max(1, round(share * len(rows))), len(rows) - 1)]] = True
    description = f"{dataset.description.partition(', tested')[0]}, tested on {share:.0%} of train, held out"
    train, test = dataset.train.keeping(~held), dataset.train.keeping(held)
    return replace(dataset, description=description, train=train, test=test)
