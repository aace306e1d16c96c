import pickle
import shutil
from pathlib import Path

import numpy as np
import pytest
from helpers import assert_same_tensors, decode_view, tensors_of, train, write_folders, write_shard
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from torchvision.datasets import cifar

from clt.data import parquet
from clt.data.scenario import class_order, task_sizes
from clt.data.sources import open_dataset
from clt.recipe.schema import Data, Scenario


def opened(root, **settings):
    return open_dataset(Data(root=str(root), **settings))


def shades(split, rows):
    return [int(decode_view(image, 8, None)[0, 0, 0]) for image in split.read(np.array(rows))]


def test_folders_match_classes_by_name_and_ignore_litter(recipe, clt, tmp_path):
    root = write_folders(tmp_path / "d", ["a", "b", "cafe\u0301"], train=2, test=1, test_split="val")
    shutil.rmtree(root / "val/b")
    shutil.copytree(root / "train/a", root / "train/.ipynb_checkpoints")
    for litter in ("train/.DS_Store", "train/a/._0.png", "train/a/Thumbs.db"):
        (root / litter).write_text("litter")
    dataset = opened(root)
    assert dataset.classes == ["a", "b", "caf\u00e9"]
    assert (dataset.train.labels.tolist(), dataset.test.labels.tolist()) == ([0, 0, 1, 1, 2, 2], [0, 2])
    assert "no test images, so no accuracy: b" in clt("run", recipe(root=root), "--dry-run").err


@pytest.mark.parametrize("in_memory", [True, False])
def test_parquet_rows_and_names(tmp_path, monkeypatch, in_memory):
    monkeypatch.setattr(parquet, "IN_MEMORY_BYTES", 10**9 * in_memory)
    monkeypatch.setattr(parquet, "ROWS_PER_READ", 2)
    names = {"fine_label": ["x", "y", "z"], "coarse_label": ["p", "q"]}
    write_shard(tmp_path / "data/train-0.parquet", 0, names, coarse_label=[1, 0, 0], fine_label=[2, 0, 1])
    write_shard(tmp_path / "data/train-1.parquet", 3, names, coarse_label=[0, 1], fine_label=[1, 2])
    write_shard(tmp_path / "data/test-0.parquet", 0, names, coarse_label=[-1], fine_label=[-1])
    reordered = names | {"fine_label": ["z", "x"]}
    write_shard(tmp_path / "data/validation-0.parquet", 9, reordered, coarse_label=[1, 0], fine_label=[0, 1])
    dataset = opened(tmp_path)
    assert (dataset.classes, dataset.train.labels.tolist()) == (["x", "y", "z"], [2, 0, 1, 1, 2])
    assert (dataset.test.labels.tolist(), shades(dataset.test, [0, 1])) == ([2, 0], [9, 10])
    assert shades(dataset.train, [0, 2, 4]) == [0, 2, 4]
    assert "'fine_label', tested on validation" in dataset.describe()
    assert opened(tmp_path, label="coarse_label").classes == ["p", "q"]


def test_parquet_labels_without_names_come_back_as_written(tmp_path):
    for split in ("train", "test"):
        write_shard(tmp_path / f"{split}.parquet", 0, label=[10, 1, 5])
    assert opened(tmp_path).classes == ["1", "5", "10"]


def test_cifar_is_downloaded_when_absent_and_recognised_afterwards(tmp_path, monkeypatch):
    def unpack(url, root, **_):
        downloads.append(url)
        (folder := tmp_path / "cifar/cifar-100-python").mkdir(parents=True)
        images = {"data": np.repeat(np.uint8([[7], [9]]), 3072, axis=1), "fine_labels": [1, 0]}
        for name, content in {
            "train": images,
            "test": images,
            "meta": {"fine_label_names": ["x", "y"]},
        }.items():
            (folder / name).write_bytes(pickle.dumps(content))

    downloads = []
    monkeypatch.setattr(cifar, "download_and_extract_archive", unpack)
    monkeypatch.setattr(cifar, "check_integrity", lambda *_: bool(downloads))
    for settings in ({"download": "cifar100"}, {"download": "cifar100"}, {}):
        dataset = opened(tmp_path / "cifar", **settings)
        assert (dataset.classes, shades(dataset.train, [0, 1])) == (["x", "y"], [7, 9])
    assert len(downloads) == 1


def test_a_validation_split_comes_from_the_training_images(data):
    dataset = opened(data, validation=0.25)
    held, kept = dataset.test.labels >= 0, dataset.train.labels >= 0
    assert (held != kept).all()
    assert np.bincount(dataset.test.labels[held]).tolist() == [3] * 7
    assert all("/train/" in path for path in dataset.test.read(np.flatnonzero(held)))


def test_the_fields_class_order():
    assert class_order([str(n) for n in range(100)], Scenario())[:10] == [
        68,
        56,
        78,
        8,
        23,
        84,
        90,
        65,
        74,
        76,
    ]


@given(st.integers(1, 60), st.integers(0, 60), st.integers(1, 20))
def test_tasks_hold_every_class(first, rest, increment):
    sizes = task_sizes(first + rest, Scenario(first=first, increment=increment))
    assert (sum(sizes), sizes[0]) == (first + rest, first)
    assert set(sizes[1:-1]) <= {increment}
    assert all(0 < size <= increment for size in sizes[1:])


def test_streaming_changes_nothing(recipe, tmp_path, monkeypatch):
    monkeypatch.setattr("clt.data.loader.IMAGES_WORTH_A_WORKER", 40)
    path = recipe("lst", **{"scenario.classes": 5})
    streamed = train(path, tmp_path / "streamed", "data.resident_mb=0", "data.workers=2")
    assert_same_tensors(train(path, tmp_path / "resident"), streamed)


def test_keeping_large_exemplars_decoded_changes_nothing(recipe, tmp_path):
    root = write_folders(tmp_path / "large", "abcd", train=4, test=1, size=(90, 100), suffix="jpg")
    path = recipe("lst", root, **{"data.image_size": 72})
    assert_same_tensors(train(path, tmp_path / "kept"), train(path, tmp_path / "not", "data.resident_mb=0"))


def test_test_images_never_influence_training(recipe, data, tmp_path):
    copy = shutil.copytree(data, tmp_path / "copy")
    for image in copy.glob("test/*/*.png"):
        Image.new("RGB", (16, 16)).save(image)
    ours, theirs = (
        tensors_of(train(recipe("lst", root), tmp_path / f"run-{root.name}")) for root in (data, copy)
    )
    assert all(ours[key].equal(theirs[key]) for key in ours)


def test_checking_the_images_in_workers_changes_nothing(recipe, monkeypatch):
    monkeypatch.setattr("clt.data.identities.IMAGES_WORTH_A_WORKER", 10)
    runs = [train(recipe(), f"run-{count}", f"data.workers={count}", "train.epochs=0") for count in (0, 2)]
    assert len({Path(run, "images.safetensors").read_bytes() for run in runs}) == 1
