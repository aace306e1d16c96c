"""Each data set by name, against a local stand-in for its download."""

import json
from pathlib import Path
from typing import get_args

import numpy as np
import pytest
import scipy.io
import yaml
from helpers import write_shard
from PIL import Image
from torchvision import datasets

from clt.data.cifar import ARCHIVES
from clt.data.downloads import SOURCES
from clt.data.sources import open_dataset
from clt.errors import UserError
from clt.recipe.schema import Data, DataSetName

IMAGES = [("a", 1, "train"), ("a", 2, "train"), ("a", 3, "test"), ("b", 4, "train"), ("b", 5, "test")]


def write(path, content=None):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.new("RGB", (8, 8)).save(path) if content is None else path.write_text(content)


def food101(root):
    for split in ("train", "test"):
        listed = {name: [f"{n}/{key}" for n, key, s in IMAGES if (n, s) == (name, split)] for name in "ab"}
        write(root / f"food-101/meta/{split}.json", json.dumps(listed))
    for name, key, _ in IMAGES:
        write(root / f"food-101/images/{name}/{key}.jpg")


def flowers(root):
    for key in range(1, 7):
        write(root / f"flowers-102/jpg/image_{key:05d}.jpg")
    scipy.io.savemat(root / "flowers-102/setid.mat", {"trnid": [1, 4], "valid": [2, 6], "tstid": [3, 5]})
    scipy.io.savemat(root / "flowers-102/imagelabels.mat", {"labels": [1, 1, 1, 2, 2, 1]})


def pets(root):
    for theirs, ours in (("trainval", "train"), ("test", "test")):
        lines = [f"{name}_{key} {' ab'.index(name)} 1 1\n" for name, key, split in IMAGES if split == ours]
        write(root / f"oxford-iiit-pet/annotations/{theirs}.txt", "".join(lines))
    for name, key, _ in IMAGES:
        write(root / f"oxford-iiit-pet/images/{name}_{key}.jpg")


def cub200(root):
    write(root / "CUB_200_2011/images.txt", "".join(f"{key} {name}/{key}.jpg\n" for name, key, _ in IMAGES))
    flags = "".join(f"{key} {int(split == 'train')}\n" for _, key, split in IMAGES)
    write(root / "CUB_200_2011/train_test_split.txt", flags)
    for name, key, _ in IMAGES:
        write(root / f"CUB_200_2011/images/{name}/{key}.jpg")


def imagenet_r(root):
    tests = [f"data/imagenet-r/{name}/{key}.jpg" for name, key, split in IMAGES if split == "test"]
    write(root / "test.yaml", yaml.safe_dump({"data": tests}))
    for name, key, _ in IMAGES:
        write(root / f"imagenet-r/{name}/{key}.jpg")


def hub(repository, local_dir, **_):
    write_shard(local_dir / "data/train-00000-of-00001.parquet", 0, label=[0, 0, 1])
    write_shard(local_dir / "data/test-00000-of-00001.parquet", 9, label=[0, 1])


def test_every_name_has_a_source():
    assert set(get_args(DataSetName)) == {*SOURCES, *ARCHIVES}


@pytest.mark.parametrize("name", SOURCES)
def test_a_data_set_comes_with_its_split_survives_a_failure_and_then_opens_without_its_name(
    monkeypatch, name
):
    root, calls = Path("data").resolve(), []

    def fetch(*arguments, **options):
        calls.append(arguments)
        if len(calls) == 1:
            write(root / "half.jpg")
            raise OSError("the connection broke")
        hub(*arguments, **options) if "local_dir" in options else globals()[name](root)

    monkeypatch.setattr("huggingface_hub.snapshot_download", fetch)
    for module in (datasets.utils, datasets.food101, datasets.flowers102, datasets.oxford_iiit_pet):
        monkeypatch.setattr(module, "download_and_extract_archive", fetch)
        monkeypatch.setattr(module, "download_url", lambda *_, **__: None, raising=False)
    monkeypatch.setattr(datasets.flowers102, "check_integrity", lambda path, _: Path(path).exists())
    with pytest.raises(UserError, match=f"Could not get {name}: the connection broke"):
        open_dataset(Data(root=str(root), download=name))
    counts = set()
    for download in (name, name, None):
        dataset = open_dataset(Data(root=str(root), download=download))
        found = [sorted(np.bincount(each.labels)) for each in (dataset.train, dataset.test)]
        assert found == [[1, 2 + (name == "flowers")], [1, 1]]  # its validation images train too
        counts.add(len(calls))
    assert len(counts) == 1
