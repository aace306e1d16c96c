"""The field's data sets by name. Each ends as files that clt reads without knowing the name."""

import csv
import io
import shutil
import sys
from collections.abc import Callable, Iterator
from contextlib import redirect_stdout
from functools import partial
from pathlib import Path
from typing import Any

import yaml

from clt.errors import UserError

LABELS = "clt-labels.csv"
STAGING = ".download"
"""A folder that is there for as long as a download is unfinished."""
CUB = "https://data.caltech.edu/records/65de6-vp158/files/CUB_200_2011.tgz"
CUB_MD5 = "97eceeb196236b17998738112f37df78"
IMAGENET_R = "https://people.eecs.berkeley.edu/~hendrycks/imagenet-r.tar"
IMAGENET_R_MD5 = "a61312130a589d0ca1a8fca1f2bd3337"
IMAGENET_R_TEST = (
    "https://raw.githubusercontent.com/aimagelab/mammoth/0151ba0b21e5189f5d67aa9c1428a322dac8ce66"
    "/datasets/imagenet_r_utils/imagenet-r_test.yaml"
)
"""ImageNet-R has no official split. This lists the usual 6,000 test images."""

Row = tuple[Path, str, str]
"""An image, its class and its split."""


def is_to_fetch(root: Path) -> bool:
    """A folder that has files of the user's own is read as it is."""
    return not root.exists() or (root / STAGING).is_dir() or (root.is_dir() and not any(root.iterdir()))


def download(name: str, root: Path) -> None:
    from torchvision import datasets

    (root / STAGING).mkdir(parents=True, exist_ok=True)
    try:
        with redirect_stdout(sys.stderr):
            rows = list(SOURCES[name](datasets, root))
    except Exception as error:  # each library has its own errors for a failed download
        raise UserError(f"Could not get {name}: {error}", "If you have the data, pass --data DIR.") from None
    if rows:
        table = ((path.relative_to(root).as_posix(), *rest) for path, *rest in rows)
        csv.writer(text := io.StringIO()).writerows([("path", "label", "split"), *table])
        (root / LABELS).write_text(text.getvalue(), "utf-8", newline="")
    shutil.rmtree(root / STAGING)


def _from_hub(repository: str, _: Any, root: Path) -> list[Row]:
    """Parquet shards label themselves. They appear all at once, so that half of them cannot pass for all."""
    from huggingface_hub import snapshot_download

    snapshot_download(
        repository, repo_type="dataset", allow_patterns="data/*.parquet", local_dir=root / STAGING
    )
    shutil.rmtree(root / "data", ignore_errors=True)  # an earlier try may have got this far
    (root / STAGING / "data").rename(root / "data")
    return []


def _from_torchvision(
    source: str, files: str, splits: dict[str, str], datasets: Any, root: Path
) -> Iterator[Row]:
    """`files` is the attribute that lists the images, and `splits` gives our name for each of theirs."""
    for theirs, ours in splits.items():
        part = getattr(datasets, source)(root, split=theirs, download=True)
        for path, label in zip(getattr(part, files), part._labels, strict=True):
            yield Path(path), part.classes[label], ours


def _cub(datasets: Any, root: Path) -> Iterator[Row]:
    datasets.utils.download_and_extract_archive(CUB, root, md5=CUB_MD5)
    folder = root / "CUB_200_2011"
    paths, is_train = (
        dict(line.split(maxsplit=1) for line in (folder / name).read_text().splitlines())
        for name in ("images.txt", "train_test_split.txt")
    )
    for key, path in paths.items():
        yield folder / "images" / path, Path(path).parent.name, "train" if is_train[key] == "1" else "test"


def _imagenet_r(datasets: Any, root: Path) -> Iterator[Row]:
    datasets.utils.download_and_extract_archive(IMAGENET_R, root, md5=IMAGENET_R_MD5)
    datasets.utils.download_url(IMAGENET_R_TEST, root, "test.yaml")
    tests = {Path(path).parts[-2:] for path in yaml.safe_load((root / "test.yaml").read_bytes())["data"]}
    for path in sorted(root.glob("imagenet-r/*/*.jpg")):
        yield path, path.parent.name, "test" if path.parts[-2:] in tests else "train"


SOURCES: dict[str, Callable[[Any, Path], Iterator[Row] | list[Row]]] = {
    "tiny_imagenet": partial(_from_hub, "zh-plus/tiny-imagenet"),
    "cars": partial(_from_hub, "mteb/StanfordCars"),
    "domainnet": partial(_from_hub, "wltjr1007/DomainNet"),
    "pacs": partial(_from_hub, "flwrlabs/pacs"),
    "food101": partial(_from_torchvision, "Food101", "_image_files", {"train": "train", "test": "test"}),
    "flowers": partial(
        _from_torchvision, "Flowers102", "_image_files", {"train": "train", "val": "train", "test": "test"}
    ),
    "pets": partial(_from_torchvision, "OxfordIIITPet", "_images", {"trainval": "train", "test": "test"}),
    "cub200": _cub,
    "imagenet_r": _imagenet_r,
}
