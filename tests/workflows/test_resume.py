import json
import shutil
import subprocess
import sys
import time

import pytest
from helpers import Recorder, assert_same_tensors, metrics_of, train, train_in_pieces, write_folders

from clt.store.checkpoint import Saver


@pytest.mark.parametrize("method", ["lucir", "bimeco", "lst", "stacked"])
def test_stopping_after_every_epoch_changes_nothing(recipe, tmp_path, method):
    path, whole = recipe(method, **{"scenario.classes": 5 if method == "stacked" else 7}), Recorder()
    train(path, tmp_path / "whole", progress=whole)
    epochs = train_in_pieces(path, tmp_path / "pieces", [1] * len(whole.epochs))
    assert epochs == whole.epochs
    assert_same_tensors(tmp_path / "whole", tmp_path / "pieces")
    if method == "lst":
        assert {("task 1, short", 0), ("task 1, long, finetune", 0)} <= set(epochs)


@pytest.mark.parametrize("inside", ["task 1, short: epoch 1/", "task 1, short, finetune: epoch 1/"])
def test_a_killed_process_resumes_exactly(recipe, clt, tmp_path, inside):
    path = recipe("lst", **{"train.epochs": 8, "plugins.vitil.finetune_epochs": 12, "scenario.classes": 5})
    command = [sys.executable, "-m", "clt", "run", path, "--out", "killed"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        assert any(line.startswith(inside) for line in process.stderr)
        process.kill()
    assert not (tmp_path / "killed/task-001").exists()
    resumed = clt("resume", "killed").err
    assert "Continuing after epoch" in resumed
    assert inside not in resumed
    assert "task 1, long" not in resumed
    assert_same_tensors(train(path, tmp_path / "whole"), tmp_path / "killed")


def test_adamw_and_a_vit_resume_exactly(recipe, tmp_path):
    changes = {"model.backbone": "vit_mini_convstem", "scenario.classes": 4}
    path = recipe("lst", train={"optimizer": "adamw", "lr": 1e-3, "schedule": "cosine"}, **changes)
    train_in_pieces(path, tmp_path / "pieces", [1, 6])
    assert_same_tensors(train(path, tmp_path / "whole"), tmp_path / "pieces")


def test_the_flagship_recipe_repeats_itself_from_task_7(clt, tmp_path):
    names = [f"n{index:08d}" for index in range(10)]
    write_folders(
        tmp_path / "imagenet", names, train=2, test=1, size=(224, 224), suffix="JPEG", test_split="val"
    )
    changes = "scenario={first: 2, increment: 1}", "train={epochs: 1, first_task.epochs: 1}", "device=cpu"
    changes += "memory.per_class=1", "plugins.vitil.finetune_epochs=1"
    changes += "model.backbone=vit_mini_convstem", "data.image_size=96"
    options = [word for change in changes for word in ("--set", change)]
    clt("run", "recipes/lst_vit_imagenet1k.yaml", "--data", "imagenet", *options)
    (first,) = (tmp_path / "runs").iterdir()
    assert len(metrics_of(first)["tasks"]) == 9
    resumed = clt("resume", "--task", 7).err
    assert f"newest run: {first}" in resumed
    assert "task 7, long" in resumed
    assert "task 6, long" not in resumed
    (second,) = set((tmp_path / "runs").iterdir()) - {first}
    assert_same_tensors(first, second)


def test_old_images_are_not_needed_again(recipe, data, tmp_path):
    """Neither exemplars nor any other training image of a finished task is read from the data."""
    copy = shutil.copytree(data, tmp_path / "copy")
    path = recipe(root=copy)
    whole = train(path, tmp_path / "whole")
    shutil.copytree(whole, tmp_path / "later", ignore=shutil.ignore_patterns("task-001", "task-002"))
    for name in json.loads((whole / "task-000/manifest.json").read_text())["classes"]:
        for image in (copy / "train" / name).iterdir():
            image.write_bytes(b"gone")
    assert_same_tensors(whole, train(path, tmp_path / "later"))


def test_a_save_comes_before_the_allowed_time_would_pass(monkeypatch):
    monkeypatch.setattr(time, "monotonic", lambda: 0)
    clock = Saver(None, 60)
    monkeypatch.setattr(time, "monotonic", lambda: 45)
    assert clock.is_due(epoch_seconds=45)
    assert not clock.is_due(epoch_seconds=5)
