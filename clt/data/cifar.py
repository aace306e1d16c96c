"""The CIFAR-10 and CIFAR-100 archives, through torchvision, which verifies them before it unpickles them."""

import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any

import numpy as np

from clt.data.dataset import Dataset, Split
from clt.errors import UserError

# name: (the unpacked folder, the archive)
ARCHIVES = {
    "cifar100": ("cifar-100-python", "cifar-100-python.tar.gz"),
    "cifar10": ("cifar-10-batches-py", "cifar-10-python.tar.gz"),
}


def open_cifar(root: Path, preferred: str | None) -> Dataset | None:
    for name in [preferred] if preferred in ARCHIVES else ARCHIVES:
        folder, archive = ARCHIVES[name]
        if root.name == folder:
            return load_cifar(name, root.parent, download=False)
        if (root / folder).is_dir() or (root / archive).is_file():
            # With the archive present, torchvision's download only unpacks it.
            return load_cifar(name, root, download=not (root / folder).is_dir())
    return None


def load_cifar(name: str, root: Path, download: bool) -> Dataset:
    from torchvision import datasets

    source = getattr(datasets, name.upper())
    try:
        with redirect_stdout(sys.stderr):
            train, test = source(root, train=True, download=download), source(root, train=False)
    except (OSError, RuntimeError) as error:
        raise UserError(
            f"Could not get {name.upper()}: {error}", f"Put {source.url} in {root}, or pass --data DIR."
        ) from None
    return Dataset(f"{name.upper()} archive", list(train.classes), _split(train), _split(test))


def _split(part: Any) -> Split:
    return Split(np.array(part.targets), lambda rows: list(part.data[rows]))
