"""Images have identities, classes have ids, and what is frozen is stored and computed once."""

import json
import shutil
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
import torch
from helpers import metrics_of, photos, scene, tensors_of, train, write_folders
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

import clt as package
from clt.api import Plugin, hookimpl
from clt.data import decoding
from clt.data.identities import IDENTITY, identify, joined
from clt.data.sketches import SKETCH_BYTES, near_copies, sketch
from clt.evaluation import inference
from clt.recipe.loading import load_recipe
from clt.store.image_record import ImageRecord, Role, file_of, new_rows
from clt.store.run_folder import RunFolder
from clt.ui.progress import Progress
from clt.workflows import delivery, runs


def record_of(run):
    return RunFolder(Path(run)).images()


def test_an_identity_goes_by_pixels_and_a_group_by_looks():
    scene(0).save("a.jpg")
    scene(0).save("comment.jpg", comment="edited")
    scene(0).resize((90, 90)).save("small.png")
    Image.open("small.png").save("small.bmp")
    scene(1).save("other.jpg")
    found = joined(identify(name) for name in ("a.jpg", "comment.jpg", "small.png", "small.bmp", "other.jpg"))
    assert len(set(found["file"])) == 5
    assert [found["pixels"].tolist().index(each) for each in found["pixels"]] == [0, 0, 2, 2, 4]
    assert near_copies(found["sketch"], []).tolist() == [0, 0, 0, 0, 1]


def test_the_frames_of_a_burst_share_a_group_and_blank_images_do_not():
    rng = np.random.default_rng(0)
    shifts = rng.integers(5, size=(60, 4, 2))
    frames = [
        np.asarray(whole)[y : y + 200, x : x + 200]
        for whole, some in zip(map(scene, range(60)), shifts, strict=True)
        for x, y in some
    ]
    frames += [np.full((9, 9, 3), shade, np.uint8) for shade in (100, 101)]
    groups = near_copies(np.stack([sketch(each) for each in frames]), [])
    assert groups.tolist() == [*np.repeat(range(60), 4), 60, 61]


@settings(max_examples=15)
@given(st.integers(0, 1000), st.lists(st.integers(0, 40), max_size=4))
def test_groups_are_the_same_however_the_images_are_delivered(tmp_path_factory, seed, cuts):
    # Each chain turns a little at every link, so that only a later image may join two earlier ones.
    rng, found = np.random.default_rng(seed), np.zeros(40, IDENTITY)
    chains, links = np.divmod(rng.permutation(40), 5)
    axes, angles = rng.normal(0, 25, (2, 8, SKETCH_BYTES))[:, chains], 0.2 * links[:, None]
    found["sketch"] = axes[0] * np.cos(angles) + axes[1] * np.sin(angles)
    found["sketch"][:, -4:] = 0
    found["pixels"] = rng.integers(2**62, size=40)
    record, folder = ImageRecord(), tmp_path_factory.mktemp("record")
    for task, part in enumerate(np.split(found, sorted(cuts))):
        content = file_of(record.grouped(new_rows(part, np.zeros(len(part), int), task, Role.TRAIN)))
        (folder / str(task)).write_bytes(content)
        record = ImageRecord([*record.parts, folder / str(task)])
    assert record["group"].tolist() == [found["pixels"][chains == chain].min() for chain in chains]


def test_a_recipes_images_are_recorded_by_the_one_pass_that_checks_them(recipe, tmp_path, monkeypatch):
    opened, real = [], decoding._opened
    monkeypatch.setattr(
        decoding, "_opened", lambda image, content: opened.append(content) or real(image, content)
    )
    path = recipe(**{"data.calibration": 0.2})
    runs.make_plan(runs.Method(load_recipe(str(path)).recipe, {}))
    assert len(opened) == len(set(opened)) == 7 * (12 + 5)

    record = record_of(run := train(path, tmp_path / "run"))
    rows = Counter(zip(record["task"], record["class_id"], record["role"], strict=True))
    counts = {Role.TRAIN: 10, Role.CALIBRATION: 2, Role.TEST: 5}
    tasks = [0, 0, 0, 1, 1, 2, 2]
    assert rows == {(task, at, role): n for at, task in enumerate(tasks) for role, n in counts.items()}
    aside, _ = RunFolder(run).task(1).images("held-out-calibration.safetensors")
    calibrating = record["identity"][(record["role"] == Role.CALIBRATION) & (record["task"] == 1)]
    assert set(joined(identify(each) for each in aside.images)["pixels"]) == set(calibrating)


def test_learn_knows_the_recipes_images_in_any_file(recipe, clt, data, tmp_path):
    train(recipe(), tmp_path / "run")
    Path("again/a").mkdir(parents=True)
    for file in data.glob("*/a/*.png"):
        Image.open(file).save(f"again/a/{file.parts[-3]}-{file.stem}.bmp")
    assert "Left out 17 image(s)" in clt("learn", "run", "again").err
    assert len(metrics_of("run")["tasks"]) == 3
    (tmp_path / "run/images.safetensors").write_bytes(b"")
    assert "images.safetensors is missing, cut short" in clt("learn", "run", "again", code=2).err


def test_an_image_counts_for_its_own_task_when_a_known_class_comes_again(clt, tiny):
    first = write_folders(Path("first"), "ab", train=30, test=6)
    for source, target in (("train/a", "train/a"), ("test/a", "test/b"), ("test/b", "test/a")):
        Path("later", target).mkdir(parents=True)  # each test image has the other class's colour
        (first / source / "0.png").rename(Path("later", target, "0.png"))
    clt("learn", "shop", first, *tiny)
    clt("learn", "shop", "later")
    assert metrics_of("shop")["accuracy_matrix"] == [[100], [100, 0]]
    assert json.loads(clt("eval", "shop", "--json").out)["by_task"] == [100, 0]
    assert metrics_of("shop")["forgetting"] == 0


def test_images_are_stored_under_ids_that_need_not_be_rows(recipe, clt, monkeypatch):
    def reversed_ids(known, dataset):
        return {name: 100 - row for row, name in enumerate(real(known, dataset))}

    real, months = (
        delivery._with_new_classes,
        [photos("one", {"a": 9, "b": 9}), photos("two", {"b": 5, "c": 9}, 1)],
    )
    for run in ("plain", "reversed"):
        for month in months:
            clt("learn", run, month, "--recipe", recipe({"icarl": {}}))
        monkeypatch.setattr(delivery, "_with_new_classes", reversed_ids)
    assert set(record_of("reversed")["class_id"]) == {98, 99, 100}
    assert set(tensors_of("reversed")["task-001/memory.safetensors:labels"].tolist()) == {98, 99}
    torch.testing.assert_close(tensors_of("plain", "main"), tensors_of("reversed", "main"), rtol=0, atol=0)
    assert (
        len({str(json.loads(clt("eval", run, "--json").out)["per_class"]) for run in ("plain", "reversed")})
        == 1
    )


def test_tensors_with_a_row_for_each_class_say_so(recipe, install, clt, tmp_path):
    class Wrong(Plugin):
        per_class = ("counts",)

        @hookimpl
        def after_task(self, learner):
            learner.state["counts"] = torch.zeros(2)

    run = train(recipe({"icarl": {}}), tmp_path / "run")
    head = {"head.old": 0, "head.new": 5, "head.old_bias": 0, "head.new_bias": 5}
    assert RunFolder(run).record(2).manifest.class_rows == head | {"state.exemplar_means_main": 0}
    install(wrong=Wrong)
    assert "lists 'counts' in per_class" in clt("run", recipe({"wrong": {}}), code=1).err


def test_frozen_weights_are_stored_once_and_checked(clt, tiny, weights):
    for name in "abc":
        clt("learn", "shop", photos(name, {name: 6}), *tiny)
    stored = sum(file.stat().st_size for file in Path("shop").rglob("*.safetensors"))
    assert stored < (weights / "model.safetensors").stat().st_size
    clt("resume", "shop", "--task", 2, "--out", "fork")
    assert package.load("fork").predict("a") == package.load("shop", task=1).predict("a")
    Path("shop/task-000/frozen.safetensors").unlink()
    assert "frozen.safetensors is missing" in clt("predict", "shop", "a", code=2).err


def test_a_pretrained_layer_is_stored_again_once_a_task_has_trained_it(recipe, install, weights, tmp_path):
    class LaterStem(Plugin):
        @hookimpl
        def plan_phases(self, task, learner, phases):
            phases[0].trainable = [learner.head, *[learner.backbones["main"].model.stem] * (task.index == 1)]

    install(later_stem=LaterStem)
    model = {"backbone": "test_convnext", "weights": str(weights)}
    run = train(recipe({"later_stem": {}}, model=model, **{"data.image_size": 32}), tmp_path / "run")
    layers = {(key[:8], key.split(".")[3]) for key in tensors_of(run, "main") if ":backbone." in key}
    assert layers == {("task-001", "stem"), ("task-002", "stem")}
    first, _, last = (RunFolder(run).task(index).model("main") for index in range(3))
    changed = {key.split(".")[3] for key in first if "networks" in key and not first[key].equal(last[key])}
    assert changed == {"stem"}


def as_sweep_member(path, name):
    if not Path(name).exists():
        Path(name).mkdir()
        shutil.copy(path, Path(name, "recipe.yaml"))
    runs.resume(RunFolder(Path(name)), load_recipe(str(path)), Progress(), shared_features=Path("shared"))


@pytest.mark.parametrize(("method", "passes"), [("ranpac", 1), ("lucir", 2)])
def test_a_sweeps_members_share_a_frozen_backbones_features(recipe, weights, seen, method, passes):
    model = {"backbone": "test_convnext", "weights": str(weights)}
    path = recipe({method: {}}, model=model, **{"data.image_size": 32, "scenario.classes": 3})
    for name in ("first", "second"):
        as_sweep_member(path, name)
    assert sum(seen) == passes * 3 * (12 + 5)
    assert Path("shared").exists() == (method == "ranpac")
    torch.testing.assert_close(tensors_of("first"), tensors_of("second"), rtol=0, atol=0)


def test_a_resumed_member_finds_the_features_of_the_tasks_before(recipe, weights, seen):
    model = {"backbone": "test_convnext", "weights": str(weights)}
    path = recipe({"simplecil": {}}, model=model, **{"data.image_size": 32})
    as_sweep_member(path, "whole")
    assert sum(seen) == 7 * (12 + 5)
    shutil.copytree("whole", "stopped", ignore=shutil.ignore_patterns("task-002"))
    seen.clear()
    as_sweep_member(path, "stopped")
    assert sum(seen) == 0
    torch.testing.assert_close(tensors_of("whole"), tensors_of("stopped"), rtol=0, atol=0)


def test_the_pieces_of_a_pass_share_one_copy_and_one_count(recipe, weights, monkeypatch):
    def copied(*arguments):
        copies.append(real(*arguments))
        return copies[-1]

    model = {"backbone": "test_convnext", "weights": str(weights)}
    path = recipe({"simplecil": {}}, model=model, **{"data.image_size": 32})
    as_sweep_member(path, "run")
    shutil.rmtree("run/task-002")
    shutil.rmtree("shared")
    copies, counts, real = [], [], inference.frozen_copy
    monkeypatch.setattr(inference, "frozen_copy", copied)
    monkeypatch.setattr(Progress, "count", lambda _, started, done, total: counts.append((done, total)))
    as_sweep_member(path, "run")
    assert len(copies) == 2  # for the new training images, and for all test images
    assert counts == [(24, 24), (15, 35), (25, 35), (35, 35)]
