"""No figure is scored on what the model has seen, and each says what it was scored on."""

import json
import shutil
from pathlib import Path

import pytest
from helpers import Recorder, metrics_of, photos, scene, train, write_folders
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from PIL import Image

import clt as package
from clt.data.dataset import read_encoded
from clt.data.identities import identify, joined
from clt.data.sketches import near_copies
from clt.data.sources import open_source
from clt.errors import UserError
from clt.recipe.schema import Data
from clt.training.task import TaskTrainer


def write_frames(folder, seed, frames):
    """Frames of one scene, each moved by a few pixels."""
    Path(folder).mkdir(parents=True, exist_ok=True)
    whole = scene(seed)
    for frame in frames:
        x, y = divmod(frame, 3)
        whole.crop((2 * x, 2 * y, 2 * x + 200, 2 * y + 200)).resize((48, 48)).save(
            Path(folder, f"{seed}-{frame}.png")
        )


@pytest.mark.parametrize("command", ["learn", "run"])
def test_bursts_score_as_new_scenes_do(clt, tiny, recipe, command):
    """The scenes have nothing to do with their classes, so a true figure is near one in ten."""
    for seed in range(50):
        write_frames(f"d/{seed % 10}", seed, range(8))
    changes = {"data.validation": 0.2, "train.epochs": 0, "scenario.first": 10, "memory.per_class": 40}
    if command == "learn":
        clt("learn", "run", "d", *tiny)
    else:
        clt("run", recipe({"icarl": {}}, "d", **changes), "--out", "run")
        clt("resume", "run", "--task", 0, "--out", "again")
        assert metrics_of("again") == metrics_of("run")
    result = metrics_of("run")["tasks"][0]
    assert result["accuracy"] <= 40 and result["images"] == (400 if command == "learn" else 80)
    assert json.loads(clt("eval", "run", "--json").out)["accuracy"] == result["accuracy"]


def test_different_photos_on_one_plain_background_are_not_merged():
    shirts, _ = open_source(Data(root="sample:fashion-mnist")).train.images_of(range(1))
    groups = near_copies(joined(map(identify, shirts))["sketch"], [])
    assert len(set(groups)) > 0.98 * len(shirts)


PART = st.lists(st.tuples(st.integers(0, 23), st.integers(0, 8)), min_size=24, max_size=50)


@settings(max_examples=6, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.booleans(), st.lists(st.tuples(PART, st.booleans()), min_size=2, max_size=3))
def test_no_scene_is_on_two_sides_after_any_run_and_learn(tmp_path_factory, recipe, begins_as_run, parts):
    def recorded(trainer, data, *others):
        for side, scenes in sides.items():
            scenes.update(Path(each).name.split("-")[0] for each in getattr(data, side).images)
        real(trainer, data, *others)

    root, real = tmp_path_factory.mktemp("any"), TaskTrainer.train
    sides = {"train": set(), "test": set(), "calibration": set()}
    path = recipe("replay", root / "0", **{"train.epochs": 0, "scenario.first": 2, "data.calibration": 0.2})
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(TaskTrainer, "train", recorded)
        for index, (frames, has_split) in enumerate(parts):
            frames = [*frames, *((seed, 4) for seed in range(12) if not index)]
            for at, (seed, frame) in enumerate(frames):
                split = "test" if has_split and at % 4 == 0 and at < 24 else "train"
                write_frames(root / str(index) / split / "ab"[seed % 2], seed, [frame])
            if begins_as_run and not index:
                package.run(path, root / "run", settings={"data.validation": 0.3})
            else:
                package.learn(root / "run", root / str(index), path)
    assert all(sides.values())
    assert sum(map(len, sides.values())) == len(set.union(*sides.values()))


def test_a_comment_does_not_make_an_image_new(clt, tiny):
    clt("learn", "run", photos("d", {"a": 10, "b": 10}, suffix="jpg"), *tiny)
    for file in Path("d").rglob("*.jpg"):
        file.write_bytes(b"\xff\xd8\xff\xfe\x00\x04hi" + read_encoded(str(file))[2:])
    assert "nothing new" in clt("learn", "run", "d").err


def test_test_images_that_are_copies_are_counted_everywhere(clt, recipe):
    root = write_folders(Path("d"), "abc")
    for name in "ab":
        shutil.copy(root / f"train/{name}/0.png", root / f"test/{name}/0.png")
    shown = clt("run", recipe(root=root), "--out", "run")
    assert "2 of them copies" in shown.out and "2 of them copies" in clt("report", "run", "--latex").out
    assert metrics_of("run")["tasks"][0]["trained_on"] == 2


def test_eval_scores_the_data_that_it_is_given(clt, tiny):
    clt("learn", "run", photos("d", {"a": 10, "b": 10}), *tiny)
    photos("other", {"a": 3, "b": 1, "z": 2}, seed=1)
    Path("other/a/0.png").rename("other/b/wrong.png")
    shown = clt("eval", "run", "--data", "other", "--json")
    result = json.loads(shown.out)
    assert (result["accuracy"], result["images"], result["trained_on"]) == (75, 4, 0)
    assert [each["accuracy"] for each in result["per_class"]] == [100, 50]
    assert result["source"].endswith("other") and "does not know: z" in shown.err
    assert "20 of them copies" in clt("eval", "run", "--data", "d").out
    assert "There is no folder" in clt("eval", "run", "--data", "missing", code=2).err


def test_twin_classes_are_refused(clt, tiny):
    clt("learn", "run", photos("d", {"a": 6, "b": 6}), *tiny)
    shutil.copytree("d/a", "renamed/z")
    assert "are those of the class 'a'" in clt("learn", "run", "renamed", code=2).err
    assert "Spell it 'Cat'" in clt("learn", "run", photos("cats", {"Cat": 2, "cat": 2}), code=2).err


def test_a_run_without_its_recipes_data_is_marked_until_that_is_back(clt, recipe):
    clt("run", recipe(root=write_folders(Path("d"), "abcde")), "--out", "run")
    Path("d").rename("away")
    for command in (["learn", "run", photos("more", {"z": 10})], ["eval", "run"], ["report", "run"]):
        assert "only 1 of the 6 classes" in clt(*command).out
    assert not package.load("run").is_calibrated
    Path("away").rename("d")
    assert json.loads(clt("eval", "run", "--json").out)["tested_classes"] == 6


def test_validation_holds_for_one_delivery(clt, tiny):
    clt("learn", "run", photos("d", {"a": 10, "b": 10}), *tiny, "--set", "data.validation=0.2")
    assert "Held out" not in clt("learn", "run", write_folders(Path("later"), "c")).err
    assert metrics_of("run")["tasks"][1]["images"] == 4 + 5


@pytest.mark.parametrize("split", ["train", "test"])
def test_a_later_tasks_images_may_not_change_during_the_run(recipe, split):
    class Meddler(Recorder):
        def end_task(self, result):
            Image.new("RGB", (16, 16)).save(f"d/{split}/e/0.png")

    path = recipe(root=write_folders(Path("d"), "abcde"), **{"scenario.order": list("abcde")})
    with pytest.raises(UserError, match=f"the {split} images of 'e' are not those"):
        train(path, "run", progress=Meddler())


@pytest.mark.parametrize(("old", "new"), [("image_size: 72", "image_size: 96"), ("ridge: 0.1", "ridge: 3.0")])
def test_an_edited_recipe_is_refused(clt, tiny, old, new):
    clt("learn", "run", photos("d", {"a": 3, "b": 3}), *tiny)
    (file := Path("run/recipe.yaml")).write_text(file.read_text().replace(old, new))
    assert "has been edited" in clt("predict", "run", "d", code=2).err


def test_a_missing_last_task_is_damage_and_the_advice_works(clt, tiny):
    clt("learn", "run", photos("d", {"a": 6, "b": 6}), *tiny)
    clt("learn", "run", photos("later", {"c": 6}))
    shutil.rmtree("run/task-001")
    for command in (["predict", "run", "d"], ["learn", "run", "later"], ["resume", "run"]):
        message = clt(*command, code=2).err
        assert "task-001 is missing" in message
    clt(*message.rpartition(": clt ")[2].split())
    clt("learn", "run", "later")
    assert package.load("run").classes == ["a", "b", "c"]


def test_a_first_delivery_cannot_be_resumed(clt, tiny):
    clt("learn", "run", photos("d", {"a": 6, "b": 6}), *tiny)
    Path("run/task-000/delivered-features.safetensors").unlink()
    assert "start a new run" in clt("eval", "run", code=2).err
    assert "Start a new run" in clt("resume", "run", "--task", 0, code=2).err


def rows(clt, *arguments):
    return json.loads(clt("report", *arguments, "--json").out)


def test_an_edited_plugin_file_makes_another_method(clt, recipe):
    code = "from clt.api import Plugin\nclass Mine(Plugin):\n    pass\n"
    Path("mine.py").write_text(code)
    path = recipe({"mine": {"file": "mine.py"}}, **{"scenario.classes": 5})
    clt("run", path, "--out", "all/first")
    Path("mine.py").write_text(code + "# edited\n")
    clt("run", path, "--out", "all/second", "--set", "seed=1")
    assert len(rows(clt, "all")) == 2
    assert (
        "has been edited"
        in clt("resume", "all/first", "--task", 1, "--out", "all/mixed", "--plugin", "mine.py").err
    )
    assert len(rows(clt, "all")) == 3


def test_a_copy_and_a_fork_count_once(clt, recipe):
    clt("run", recipe(**{"scenario.classes": 5}), "--out", "all/first")
    shutil.copytree("all/first", "all/copy")
    clt("resume", "all/first", "--task", 1, "--out", "all/fork")
    assert [each["seeds"] for each in rows(clt, "all")] == [[0]]


def test_validation_is_marked_in_every_format(clt, recipe):
    clt("run", recipe(**{"data.validation": 0.25, "scenario.classes": 3}), "--out", "run")
    for options in ([], ["--json"], ["--csv"], ["--markdown"], ["--latex", "--html", "page.html"]):
        assert "validation" in clt("report", "run", *options).out.replace(str(Path.cwd()), "")
    assert "run (validation)" in Path("page.html").read_text()


def test_orders_merge_even_where_they_take_other_classes(clt, recipe):
    for order in (1, 2):
        clt("run", recipe(**{"scenario.classes": 3, "scenario.order": order}), "--out", f"all/{order}")
    assert (len(rows(clt, "all")), len(rows(clt, "all", "--over-orders"))) == (2, 1)
