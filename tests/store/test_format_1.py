"""Runs that the first release wrote, and the answers that it gave for them."""

import errno
import json
import shutil
from pathlib import Path

import pytest
from helpers import contents, metrics_of, write_folders
from kills import command
from PIL import Image
from stored.make import HERE, answers

import clt as package
from clt.store import task_record
from clt.store.image_record import UNKNOWN, Role
from clt.store.run_folder import RunFolder

STORED = HERE / "format-1"
EXPECTED = json.loads((STORED / "answers.json").read_text())


@pytest.fixture(autouse=True)
def copies(tmp_path):
    shutil.copytree(STORED, tmp_path, dirs_exist_ok=True)
    for name in "def":
        shutil.copytree(STORED / "colours/train" / name, tmp_path / "march" / name)


def assert_answers(found, expected):
    assert [label for label, _ in found] == [label for label, _ in expected]
    assert [p for _, p in found] == pytest.approx([p for _, p in expected], abs=1e-3)


def test_it_evaluates_predicts_and_reports_and_no_file_changes(clt, tmp_path):
    before = contents(tmp_path)
    for task, stored in enumerate(metrics_of("finished")["tasks"]):
        again = json.loads(clt("eval", "finished", "--task", task, "--data", "data", "--json").out)
        assert (again["accuracy"], again["head"]["accuracy"]) == (
            stored["accuracy"],
            stored["head"]["accuracy"],
        )
    assert_answers(answers("finished", "data/test"), json.loads(Path("predictions.json").read_text()))
    for run, branch in (("two-branches", "long"), ("two-branches", "short"), ("learned", "main")):
        assert_answers(answers(run, "colours/test", branch), EXPECTED[f"{run} {branch}"])
        again = json.loads(clt("eval", run, "--branch", branch, "--json").out)
        stored = metrics_of(run)["tasks"][-1]["branches"][branch]
        assert all(again[key] == stored[key] for key in ("accuracy", "old", "new"))
    table = clt("report", ".").out
    assert f"{metrics_of('two-branches')['average_incremental_accuracy']:.2f}" in table and "learned" in table
    assert contents(tmp_path) == before


@pytest.mark.parametrize("run", ["two-branches", "learned"])
def test_it_goes_on_learning_with_the_same_answers(clt, run):
    clt("learn", run, "march")
    assert_answers(answers(run, "colours/test"), EXPECTED[f"{run} after learning def"])
    clt("report", run, "--html", "page.html")


def test_the_command_that_began_it_can_be_repeated_though_the_default_recipe_has_changed(clt):
    stored = RunFolder(Path("learned")).settings()
    same = {"model.backbone": stored["model"]["backbone"], "data.image_size": stored["data"]["image_size"]}
    same["precision"] = stored["precision"]
    assert len(package.learn("learned", "march", "photos", same)["per_class"]) == 6


def test_it_resumes(clt):
    clt("resume", "two-branches", "--task", 1, "--out", "again")
    for branch in ("long", "short"):
        assert_answers(answers("again", "colours/test", branch), EXPECTED[f"two-branches {branch}"])
    assert "Continuing after epoch 1" in clt("resume", "unfinished", "--data", "data").err
    clt("learn", "unfinished", write_folders(Path("more"), "z"))
    assert len(package.load("unfinished").classes) == 5


def test_a_failure_in_its_first_task_of_format_2_leaves_it_as_it_was(clt, monkeypatch):
    def fail(path, content):
        if path.name == "manifest.json":
            raise OSError(errno.ENOSPC, "No space left on device")
        real(path, content)

    before, real = contents("learned"), task_record.write_atomically
    monkeypatch.setattr(task_record, "write_atomically", fail)
    clt("learn", "learned", "march", code=1)
    assert contents("learned") == before


def test_a_kill_while_it_goes_on_in_format_2_loses_nothing(clt):
    command("--help")
    seconds = command("learn", shutil.copytree("learned", Path("whole").resolve()), Path("march").resolve())
    before, kills = contents("learned"), 0
    for share in (0.3, 0.6, 0.8, 0.9):
        kills += not command(
            "learn", Path("learned").resolve(), Path("march").resolve(), kill_after=share * seconds
        )
        after = contents("learned")
        assert all(after[file] == before[file] for file in before if file != Path("learned/metrics.json"))
    assert kills
    clt("learn", "learned", "march")
    assert_answers(answers("learned", "colours/test"), EXPECTED["learned after learning def"])


def test_what_was_never_recorded_is_unknown(clt):
    counted = RunFolder(Path("two-branches")).images()
    assert set(counted["identity"]) == set(counted["group"]) == {UNKNOWN}
    rows = list(zip(counted["role"], counted["class_id"], counted["task"], strict=True))
    assert (rows.count((Role.TRAIN, 1, 0)), rows.count((Role.TEST, 2, 1)), len(rows)) == (6, 2, 24)

    clt("learn", "learned", "march")
    record = RunFolder(Path("learned")).images()
    assert record["task"].tolist() == [0] * 12 + [1] * 7 + [2] * 18
    for column in ("identity", "group", "class_id", "role"):
        assert ((record[column] == UNKNOWN) == (record["task"] < 2)).all()


def test_its_files_are_still_known_and_its_weights_are_stored_once_from_now_on(clt):
    shutil.copytree("colours/train/a", "again/a")
    assert "nothing new" in clt("learn", "learned", "again").err
    clt("learn", "learned", "march")
    Image.new("RGB", (16, 16), "red").save("again/a/new.png")
    clt("learn", "learned", "again")
    assert [file.parent.name for file in Path("learned").glob("*/frozen.safetensors")] == ["task-002"]
    assert Path("learned/task-003/main.safetensors").stat().st_size < 100_000


def test_an_option_that_a_plugin_has_gained_since_does_not_make_it_another_recipe(clt):
    recipe = Path("two-branches/recipe.yaml")
    recipe.write_text(recipe.read_text().replace("    mixup: 0.8\n", ""))
    assert "mixup" not in recipe.read_text()
    assert "mda.mixup" in clt("learn", "two-branches", "march", "--set", "plugins.mda.mixup=1", code=2).err
    clt("learn", "two-branches", "march")


def test_a_newer_format_is_refused(clt):
    (file := Path("finished/task-002/manifest.json")).write_text(json.dumps({"format": 99, "more": "keys"}))
    message = clt("eval", "finished", code=2).err
    assert f"{file.resolve()} has format 99; this clt reads up to 2. Upgrade" in message


def test_repeating_its_command_continues_it_and_new_seeds_join_its_row(clt):
    shutil.copy("unfinished/recipe.yaml", "old.yaml")
    assert "Continuing after" in clt("run", "old.yaml", "--data", "data", "--out", "unfinished").err
    clt("run", "old.yaml", "--data", "data", "--out", "new", "--set", "seed=1")
    assert [each["seeds"] for each in json.loads(clt("report", "unfinished", "new", "--json").out)] == [
        [0, 1]
    ]
