"""Inputs that have hurt the users of other tools, where no other file covers them."""

import io
import json
import struct
import zlib
from importlib import metadata
from pathlib import Path

import numpy as np
import pytest
import torch
from helpers import (
    Recorder,
    Stopped,
    assert_same_tensors,
    decode_view,
    history_of,
    metrics_of,
    tensors_of,
    train,
    write_folders,
)
from PIL import Image

from clt.data.dataset import Blob
from clt.data.decoding import decode_whole
from clt.data.jpeg import is_ordinary_jpeg
from clt.data.listing import list_folder
from clt.data.sources import open_source
from clt.errors import UserError
from clt.recipe.schema import Data
from clt.training import recording


def saved(picture, kind, name="the picture", **options):
    picture.save(content := io.BytesIO(), kind, **options)
    return Blob(name, content.getvalue())


@pytest.mark.parametrize("kind", ["PNG", "TIFF", "PPM"])
def test_a_16_bit_ramp_stays_a_ramp(kind):
    ramp = Image.fromarray(np.tile(np.linspace(0, 65535, 16).astype(np.uint16), (16, 1)))
    assert decode_view(saved(ramp, kind), 16)[0, :, 0].tolist() == list(range(0, 256, 17))


def test_a_png_named_jpeg_and_a_turned_photo_train_like_clean_ones(recipe, tmp_path):
    clean, odd = (write_folders(tmp_path / name, "abc") for name in ("clean", "odd"))
    (exif := Image.Exif())[0x0112] = 6
    for file in odd.rglob("*.png"):
        Image.open(file).transpose(Image.Transpose.ROTATE_90).save(
            file.with_suffix(".JPEG"), "PNG", exif=exif
        )
        file.unlink()
    first, second = (train(recipe(root=root), tmp_path / f"{root.name}-run") for root in (clean, odd))
    torch.testing.assert_close(tensors_of(first, "main"), tensors_of(second, "main"), rtol=0, atol=0)
    assert metrics_of(first) == metrics_of(second)


def test_a_heic_photo_is_read_or_the_extra_is_named(monkeypatch):
    photo = saved(Image.new("RGB", (64, 64), (200, 30, 30)), "HEIF", "IMG_1.HEIC")
    assert decode_view(photo, 8)[4, 4].tolist() == pytest.approx([200, 30, 30], abs=4)
    for module in ("pictures", "decoding"):
        monkeypatch.setattr(f"clt.data.{module}.FORMATS", ["JPEG"])
    with pytest.raises(UserError, match=r"IMG_1\.HEIC: .*pip install pillow-heif"):
        decode_whole(photo)


def test_a_raw_file_is_passed_over_beside_its_jpeg_and_refused_alone(clt, recipe, tmp_path):
    root = write_folders(tmp_path / "photos", "abc")
    photo = min((root / "train" / "a").iterdir())
    Image.new("RGB", (16, 16)).save(photo.with_suffix(".NEF"), "TIFF")
    assert len(list_folder(photo.parent).every_image()) == len(list(photo.parent.glob("*.png")))
    photo.unlink()
    assert f"{photo.stem}.NEF: it is a camera's RAW file" in clt("run", recipe(root=root), code=2).err


def test_a_phones_jpeg_with_a_trailer_is_whole_and_half_of_one_with_a_thumbnail_is_not():
    picture = Image.fromarray(np.random.default_rng(0).integers(256, size=(99, 99, 3), dtype=np.uint8))
    content = saved(picture, "JPEG", comment=saved(picture.resize((9, 9)), "JPEG").content).content
    assert is_ordinary_jpeg(Image.open(io.BytesIO(content)), content + b"motion photo")
    assert decode_view(Blob("", content + b"motion photo"), 72).equal(decode_view(Blob("", content), 72))
    with pytest.raises(UserError, match="truncated"):
        decode_whole(Blob("half", content[:-2000]))


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP", "GIF", "BMP", "TIFF"])
def test_half_an_image_in_the_last_task_is_named_before_training(recipe, clt, tmp_path, kind):
    root = write_folders(tmp_path / "d", "abcde")
    clean = train(
        path := recipe(root=root, **{"scenario.order": list("abcde"), "train.epochs": 1}), tmp_path / "clean"
    )
    content = saved(Image.open(root / "train/e/0.png").resize((99, 99)), kind).content
    (root / "train/e/half.jpg").write_bytes(content[: len(content) * 2 // 3])
    assert "half.jpg" in clt("run", path, code=2).err
    assert not Path("runs").exists()
    if kind == "JPEG":
        assert "Left out" in clt("run", path, "--out", "run", "--set", "data.skip_unreadable=true").err
        clt("resume", "run", "--task", 1, "--out", "again")
        assert_same_tensors(clean, "again")


@pytest.mark.parametrize("side", [16_000, 60_000])
@pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")
def test_too_many_pixels_are_refused_by_the_header_alone(side):
    content = bytearray(saved(Image.new("L", (1, 1)), "PNG").content)
    content[16:24] = struct.pack(">II", side, side)
    content[29:33] = struct.pack(">I", zlib.crc32(content[12:29]))
    with pytest.raises(UserError, match="more than 250,000,000 pixels"):
        decode_view(Blob("huge", bytes(content)), 8)


def test_names_come_back_as_written(recipe, clt, tmp_path):
    names = ["1", "5", "9", "two words", "naïve", "猫"]
    clt("run", recipe(root=write_folders(tmp_path / "d", names), **{"train.epochs": 0}), "--out", "run")
    (prediction,) = json.loads(clt("predict", "run", "d/test/1/0.png", "--json", "--top", 9).out)
    assert sorted(choice["label"] for choice in prediction["top"]) == sorted(names)


def test_a_class_may_be_called_train_unless_it_looks_like_a_split(tmp_path):
    root = write_folders(tmp_path, ["car", "train"]) / "train"
    assert open_source(Data(root=str(root))).classes == ["car", "train"]
    (root / "train/steam").mkdir()
    (root / "train/0.png").rename(root / "train/steam/0.png")
    with pytest.raises(UserError, match="could be a split or a class"):
        open_source(Data(root=str(root)))


def test_the_recipes_memory_holds_with_no_flag_and_a_small_class_gives_all_it_has(recipe, clt, tmp_path):
    root = write_folders(tmp_path / "d", "ab", train=25)
    write_folders(root, "c", train=7)
    clt("run", recipe(root=root, **{"memory.per_class": 20, "scenario.order": list("abc")}), "--out", "run")
    stored = tensors_of("run", "memory")
    labels, lengths, images = (
        stored[f"task-000/memory.safetensors:{key}"] for key in ("labels", "lengths", "images")
    )
    assert labels.bincount().tolist() == [20, 20, 7]
    assert len({bytes(each.numpy()) for each in images.split(lengths.tolist())[-7:]}) == 7


def test_a_remainder_is_a_last_task_in_the_plan(recipe, clt, tmp_path):
    root = write_folders(tmp_path / "d", [f"{n:03d}" for n in range(100)], train=1, test=1)
    lines = clt(
        "run", recipe(root=root, scenario={"first": 50, "increment": 15}), "--dry-run"
    ).out.splitlines()
    assert [line.split()[1] for line in lines[-5:]] == ["50", "15", "15", "15", "5"]


@pytest.mark.parametrize("images", [129, 10, 1])
def test_no_batch_is_too_small_for_batchnorm_and_no_epoch_empty(recipe, tmp_path, images):
    root = write_folders(tmp_path / "d", "ab", train=images)
    changes = {"scenario.first": 1, "train.batch_size": 128, "model.backbone": "resnet10t"}
    run = train(recipe(root=root, **changes), tmp_path / "run", "checkpoint.every_seconds=600")
    assert [epoch["images"] >= min(images, 128) for epoch in history_of(run, 0)] == [True, True]


def test_300_tiny_tasks(recipe, tmp_path):
    root = write_folders(tmp_path / "d", [f"{n:03d}" for n in range(300)], train=1, test=0, size=(8, 8))
    write_folders(root, ["000"], train=1, test=1, size=(8, 8))
    changes = {
        "scenario": {
            "first": 1,
            "increment": 1,
            "order": sorted(each.name for each in (root / "train").iterdir()),
        }
    }
    run = train(
        recipe("replay", root, **changes, **{"train.epochs": 0, "data.image_size": 8}), tmp_path / "run"
    )
    early, late = (
        {file.name: file.stat().st_size for file in (run / f"task-{n:03d}").iterdir()} for n in (1, 299)
    )
    assert late["memory.safetensors"] < 2 * early["memory.safetensors"]
    assert late["main.safetensors"] - early["main.safetensors"] == pytest.approx(
        298 * 65 * 4, abs=200
    )  # the head's rows


def test_a_compiled_run_has_the_same_keys_and_is_evaluated_eagerly(recipe, clt, tmp_path, monkeypatch):
    real = torch.compile
    monkeypatch.setattr(
        torch, "compile", lambda function, **options: real(function, backend="eager", **options)
    )
    # Only the run that is not compiled would take Winograd's convolutions, which round otherwise.
    monkeypatch.setattr(torch.backends.cpu, "get_cpu_capability", lambda: "DEFAULT")
    compiled = train(recipe(), tmp_path / "compiled", "compile=true", "scenario.classes=3")
    assert_same_tensors(compiled, train(recipe(), tmp_path / "eager", "scenario.classes=3"))
    assert "compiled" in json.loads((compiled / "task-000/manifest.json").read_text())["hardware"]
    assert (
        json.loads(clt("eval", compiled, "--json").out)["by_task"]
        == metrics_of(compiled)["accuracy_matrix"][0]
    )


def test_a_resume_follows_the_stored_recipe_and_records_another_torch(recipe, clt, tmp_path, monkeypatch):
    whole = train(recipe(), tmp_path / "whole")
    with pytest.raises(Stopped):
        train(recipe(), tmp_path / "run", progress=Recorder(3))
    recipe(**{"train.lr": 0.5})
    monkeypatch.setattr(recording, "version", lambda _: "99.0")
    assert "recipe.yaml rules" in clt("resume", "run").err
    assert_same_tensors(whole, "run")
    versions = [
        json.loads(Path(f"run/task-00{n}/manifest.json").read_text())["versions"]["torch"] for n in (0, 1)
    ]
    assert versions == [metadata.version("torch"), "99.0"]
