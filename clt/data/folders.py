"""ImageNet's layout: one folder for each class, under train/ and val/ or test/."""

import os
import unicodedata
from pathlib import Path

import numpy as np

from clt.data.dataset import TEST_SPLITS, Dataset, Split
from clt.errors import UserError

IMAGE_SUFFIXES = (
    *(".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".webp", ".bmp", ".gif", ".tif", ".tiff"),
    *(".ppm", ".pgm", ".avif", ".heic", ".heif"),
)
SYSTEM_PREFIXES = (".", "__MACOSX", "@eaDir", "$RECYCLE")


def open_folders(root: Path) -> Dataset | None:
    splits = {folder.name.lower(): folder for folder in sorted(root.iterdir()) if folder.is_dir()}
    if "train" not in splits:
        return None
    train = _images_by_class(splits["train"])
    if not train:
        raise UserError(
            f"{splits['train']} holds no class folders with images. Use one folder for each class."
        )
    classes = sorted(train)
    candidates = [splits[name] for name in TEST_SPLITS if name in splits]
    for folder in candidates:
        if test := _images_by_class(folder):
            if strangers := sorted(test.keys() - train.keys()):
                raise UserError(
                    f"{folder} has {len(strangers)} class(es) that {splits['train']} lacks, such as "
                    f"'{strangers[0]}'. Classes are matched by name: rename or remove them."
                )
            description = f"class folders, tested on {folder.name}/"
            return Dataset(description, classes, _split(train, classes), _split(test, classes))
    if candidates:
        raise UserError(
            f"{candidates[-1]} holds no class folders. Move each image into a folder named after its class, "
            "as in train/. For ImageNet, torchvision.datasets.ImageNet(root, 'val') unpacks them so."
        )
    return Dataset("class folders", classes, _split(train, classes), None)


def _images_by_class(split: Path) -> dict[str, list[str]]:
    folders = (f for f in split.iterdir() if f.is_dir() and not f.name.startswith(SYSTEM_PREFIXES))
    # macOS stores an accent apart from its letter; a recipe has them joined.
    found = {unicodedata.normalize("NFC", folder.name): _images(folder) for folder in folders}
    return {name: images for name, images in found.items() if images}


def _images(folder: Path) -> list[str]:
    images = []
    for parent, folders, files in os.walk(folder, followlinks=True):
        folders[:] = [name for name in folders if not name.startswith(SYSTEM_PREFIXES)]
        wanted = (name for name in files if name.lower().endswith(IMAGE_SUFFIXES) and name[0] != ".")
        images += [f"{parent}{os.sep}{name}" for name in wanted]
    return sorted(images)


def _split(images: dict[str, list[str]], classes: list[str]) -> Split:
    paths = [path for name in classes for path in images.get(name, [])]
    labels = np.repeat(np.arange(len(classes)), [len(images.get(name, [])) for name in classes])
    return Split(labels, lambda rows: [paths[row] for row in rows])
