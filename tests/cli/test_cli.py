import json
import os
import subprocess
import sys
from types import SimpleNamespace

import pytest
import torch
import yaml
from filelock import FileLock
from helpers import Recorder, Stopped, assert_same_tensors, metrics_of, train, write_folders
from safetensors.torch import load_file

import clt as package
from clt.recipe.shipped import shipped_recipes
from clt.store import folder as folders
from clt.ui.progress import PlainProgress
from clt.ui.sweep_progress import SentProgress

FILES = {
    "replay": ["main"],
    "bimeco": ["long", "short"],
    "lst": ["long", "short"],
    "stacked": ["long.long", "long.short", "short.long", "short.short"],
}


@pytest.mark.parametrize("method", FILES)
def test_eval_gives_the_stored_metrics_from_the_files(recipe, clt, tmp_path, method):
    assert "Average incremental accuracy" in clt("run", recipe(method), "--out", "run").out
    tasks = metrics_of("run")["tasks"]
    (tmp_path / "run/metrics.json").unlink()
    for index in (0, 2):
        folder = tmp_path / f"run/task-00{index}"
        assert {file.stem for file in folder.glob("*.safetensors")} == {*FILES[method], "memory"}
        for name in FILES[method]:
            assert {"head.new", "backbone.stem.0.weight"} <= load_file(folder / f"{name}.safetensors").keys()
        assert set(FILES[method]) <= tasks[index]["branches"].keys()
        for name, stored in tasks[index]["branches"].items():
            result = json.loads(clt("eval", "run", "--task", index, "--branch", name, "--json").out)
            assert stored.items() <= result.items()
    assert f"{tasks[-1]['accuracy']:.2f}" in clt("eval", "run").out


@pytest.mark.parametrize("method", ["replay", "lucir", "bimeco", "lst"])
def test_each_method_learns_uneven_tasks(recipe, clt, method):
    scenario = {"first": None, "increment": [4, 1, 2]}
    clt(
        "run",
        recipe(method, scenario=scenario, **{"train.epochs": 12, "memory.per_class": 6}),
        "--out",
        "run",
    )
    tasks = metrics_of("run")["tasks"]
    assert [task["classes"] for task in tasks] == [4, 5, 7]
    assert tasks[-1]["accuracy"] > 50  # chance is 14


def test_a_dry_run_prints_the_plan_and_writes_nothing(recipe, clt, tmp_path):
    lines = [line.split() for line in clt("run", recipe("replay"), "--dry-run").out.splitlines()]
    assert ["Plugins", "replay,", "herding"] in lines
    assert "77,847" in lines[1]
    assert [line[:6] for line in lines[-3:]] == [
        ["0", "3", "36", "0", "15", "2"],
        ["1", "2", "24", "9", "25", "2"],
        ["2", "2", "24", "15", "35", "2"],
    ]
    assert not (tmp_path / "runs").exists()


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        ("train.epocs=3", ["'epocs'", "Did you mean 'epochs'", "batch_size"]),
        ("plugins.lucr={}", ["plugin 'lucr'", "lora, lucir, lwf"]),
        ("plugins.mda.margn=1", ["'margn'", "margin, mix"]),
        (
            "plugins.longshortterm.short.mda.margin=7",
            ["branch 'short'", "mda.margin", "less than or equal to 1"],
        ),
        ("plugins.longshortterm.long.mdx.margin=0", ["branch 'long'", "Did you mean 'mda'"]),
        ("plugins.lucir={}", ["'vitil' and 'lucir'", "head"]),
        ("data.root=nowhere", ["no folder", "nowhere", "train/CLASS"]),
        ("model.backbone=resnet23", ["resnet23", "resnet32"]),
        ("scenario.first=8", ["only 7 classes"]),
        ("scenario.order=[a, z]", ["class 'z'", "a, b, c"]),
        ("memory={total: 6, per_class: null}", ["memory.total is 6", "7 classes"]),
        ("device=cuda:63", ["cuda:63", "auto, cpu"]),
    ],
)
def test_a_mistake_is_named_before_training(recipe, clt, tmp_path, change, expected):
    message = clt("run", recipe("lst"), "--set", change, code=2).err
    assert [words for words in expected if words not in message] == []
    assert not (tmp_path / "runs").exists()


def test_mistakes_about_a_stored_run_list_the_choices(recipe, clt):
    assert "no run under ./runs" in clt("eval", code=2).err
    clt("run", recipe("bimeco"))
    assert "Valid choices: short, long" in clt("eval", "--branch", "medium", code=2).err
    assert "0 to 2" in clt("eval", "--task", 3, code=2).err
    assert "0 to 2" in clt("resume", "--task", 3, code=2).err
    assert "0 to 2" in clt("resume", "--task", -1, code=2).err
    assert "runs/recipe-" in clt("resume", "nowhere", code=2).err
    assert "Did you mean 'quickstart'" in clt("run", "quikstart", code=2).err


def test_imagenet_recipes_say_what_to_put_where(clt, tmp_path):
    message = clt("run", "recipes/lst_vit_imagenet1k.yaml", code=2).err
    assert str(tmp_path / "data/imagenet") in message
    assert "val/n01440764" in message


def test_out_continues_its_own_unfinished_run_and_refuses_all_else(recipe, clt, tmp_path):
    path = recipe()
    with pytest.raises(Stopped):
        train(path, tmp_path / "run", progress=Recorder(3))
    assert "train.lr" in clt("run", path, "--out", "run", "--set", "train.lr=0.01", code=2).err
    assert "task 0:" not in clt("run", path, "--out", "run").err
    assert_same_tensors(tmp_path / "run", train(path, tmp_path / "whole"))
    assert "finished" in clt("run", path, "--out", "run", code=2).err
    assert "not empty" in clt("resume", "run", "--task", 1, "--out", "whole", code=2).err
    assert "holds no run" in clt("run", path, "--out", "run/task-000", code=2).err
    assert not (tmp_path / "run/task-000/.lock").exists()


def test_two_processes_cannot_train_in_one_folder(recipe, clt, tmp_path, monkeypatch):
    monkeypatch.setattr(folders, "LOCK_SECONDS", 0)
    (tmp_path / "run").mkdir()
    with FileLock(tmp_path / "run/.lock"):
        assert "Another process" in clt("run", recipe(), "--out", "run", code=2).err


def test_a_damaged_checkpoint_is_named_and_can_be_trained_again(recipe, clt, tmp_path):
    clt("run", recipe(), "--out", "run")
    file = tmp_path / "run/task-002/main.safetensors"
    whole = file.read_bytes()
    file.write_bytes(whole[:-1] + bytes([whole[-1] ^ 1]))
    message = clt("eval", "run", code=2).err
    assert str(file) in message
    assert "--task 2" in message
    clt("resume", "run", "--task", 2, "--out", "again")
    assert (tmp_path / "again/task-002/main.safetensors").read_bytes() == whole


def test_moved_data_is_accepted_and_changed_data_refused(recipe, clt, tmp_path):
    clt("run", recipe(root=write_folders(tmp_path / "here", "abcde")), "--out", "run")
    (tmp_path / "here").rename(tmp_path / "there")
    assert "--data" in clt("eval", "run", code=2).err
    clt("eval", "run", "--data", "there")
    (tmp_path / "there/test/c/0.png").unlink()
    assert "'c' has 4 test images, not 5" in clt("eval", "run", "--data", "there").err
    (tmp_path / "there").rename(tmp_path / "here")
    assert "'c' has 4 test images, not 5" in clt("eval", "run", code=2).err


def test_divergence_stops_the_run_and_names_the_term(recipe, clt, tmp_path):
    message = clt("run", recipe("replay", **{"train.lr": 1e30}), "--out", "run", code=1).err
    assert "task 0, epoch 1: classification" in message
    assert not (tmp_path / "run/rolling.safetensors").exists()


def test_class_names_stay_text(recipe, clt, tmp_path):
    names = ["[bold]a", "b\x1b[31m", ":smile:"]
    out = clt("run", recipe(root=write_folders(tmp_path / "odd", names)), "--dry-run").out
    assert all(text in out for text in ("[bold]a", "b\\x1b[31m", ":smile:"))


def test_the_stored_recipe_is_fully_resolved(recipe, clt, tmp_path):
    clt("run", recipe({}, **{"scenario.classes": 3}), "--out", "run")
    stored = yaml.safe_load((tmp_path / "run/recipe.yaml").read_text())
    assert stored["plugins"] == {"herding": {}}
    assert len(stored["data"]["mean"]) == 3
    assert stored["train"]["first_task"]["lr"] == 0.05


def test_listings(clt):
    listed = [line.split()[0] for line in clt("recipes").out.splitlines() if line]
    assert listed[2] == "quickstart" and sorted(filter(shipped_recipes().get, listed)) == sorted(
        shipped_recipes()
    )
    assert "LUCIR: a cosine head" in clt("plugins").out
    described = clt("plugins", "mda").out
    assert all(words in described for words in ("augment, plan_phases", "margin", "0.2"))


def test_a_terminal_gets_a_live_bar(recipe):
    command = [sys.executable, "-m", "clt", "run", recipe(**{"scenario.classes": 3})]
    environment = os.environ | {"FORCE_COLOR": "1", "TERM": "xterm"}
    shown = subprocess.run(command, env=environment, capture_output=True, text=True, check=True).stderr
    assert all(words in shown for words in ("━", "images/s", "left", "classification"))


def test_a_run_freezes_torchs_objects_but_not_tritons_which_would_report_them_as_leaks(recipe):
    program = "import atexit, gc; atexit.register(lambda: print(gc.get_freeze_count()))\n"
    program += "from clt.cli.app import main; main()"
    command = [sys.executable, "-c", program, "run", recipe(**{"scenario.classes": 3, "train.epochs": 1})]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    assert int(result.stdout.splitlines()[-1]) > 100_000
    assert "leaked" not in result.stderr


def test_only_a_long_pass_shows_how_many_images_are_done(clt, recipe, monkeypatch):
    frozen = recipe({"simplecil": {}}, **{"scenario.classes": 3})
    assert " images  " not in clt("run", frozen, "--out", "quick").err
    monkeypatch.setattr(PlainProgress, "seconds_between_updates", 0)
    shown = clt("run", frozen, "--out", "long").err
    tested = sum(each["images"] for each in json.loads(clt("eval", "long", "--json").out)["per_class"])
    ended = f"{tested} of {tested} images  0:00:00 left"
    assert ended in shown and ended in clt("eval", "long").err
    assert " images  0:00:00 left" in clt("analyze", "noise", "long", "--level", "0").err


def test_a_frozen_run_moves_its_sweeps_bar_task_by_task(recipe):
    sent = []
    progress = SentProgress("[A] ", SimpleNamespace(send=sent.append), is_live=True)
    progress.seconds_between_updates = 0
    frozen = recipe({"simplecil": {}}, **{"train.epochs": 0})
    train(frozen, "run", progress=progress)
    places, shares = zip(*(each for each in sent if isinstance(each, tuple)), strict=True)
    assert all(place.startswith("[A] ") and " images  " in place for place in places)
    assert list(dict.fromkeys(shares)) == [0, 1 / 3, 2 / 3]


@pytest.mark.parametrize("arguments", [["--help"], ["recipes"], ["run", "broken.yaml"]])
def test_quick_commands_import_no_torch(tmp_path, arguments):
    (tmp_path / "broken.yaml").write_text("train: {epochs: 3")
    result = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "clt", *arguments], capture_output=True
    )
    imported = {line.split("|")[-1].strip() for line in result.stderr.decode().splitlines()}
    assert "typer" in imported
    assert "torch" not in imported


def test_a_sweep_shows_its_time_left_and_its_lines_fit_eighty_columns(recipe, data):
    command = [
        sys.executable,
        "-m",
        "clt",
        "run",
        recipe("bimeco", **{"scenario.classes": 5, "train.epochs": 1}),
        "--seeds",
        "0,1",
    ]
    shown = subprocess.run(command, capture_output=True, text=True, check=True)
    assert (
        "1 of 2 runs have ended, about 0:00:" in shown.stderr and "short/bimeco.consolidation" in shown.stderr
    )
    lines = (shown.stderr + shown.stdout).splitlines()
    # A path is never cut, and these are as long as the test's folder makes them.
    assert [line for line in lines if len(line) > 80 and str(data.parent) not in line] == []
    environment = os.environ | {"FORCE_COLOR": "1", "TERM": "xterm"}
    live = subprocess.run(command, env=environment, capture_output=True, text=True, check=True).stderr
    assert "━" in live and "0 of 2 runs have ended, about" in live


def test_a_plugin_in_a_file_is_described(clt, tmp_path):
    source = 'from clt.api import Plugin\nclass Mine(Plugin):\n "Does little."\n'
    source += ' weight: float = 0.25\n "How much."\n'
    (tmp_path / "mine.py").write_text(source)
    shown = clt("plugins", "mine.py").out
    assert all(words in shown for words in ("Does little.", "weight", "0.25", "How much."))
    assert "no such Python file" in clt("plugins", "other.py", code=2).err


def test_a_loaded_run_gives_its_features_its_module_and_its_metrics(recipe, data):
    loaded, files = package.load(package.run(recipe(), "run")), sorted(data.glob("test/*/0.png"))
    features, logits = loaded.features(files), loaded.module(loaded.inputs(files))
    torch.testing.assert_close(loaded.module.learner.head(features)[1], logits, atol=1e-4, rtol=1e-4)
    assert [loaded.classes[at] for at in logits.argmax(1)] == [
        each["label"] for each in loaded.predict(files)
    ]
    assert loaded.metrics["accuracy"].to_pylist() == [each["accuracy"] for each in metrics_of("run")["tasks"]]
