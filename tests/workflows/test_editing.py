"""`clt rename`, `clt forget` and `clt undo`."""

import json
import os
import random
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
from helpers import contents, metrics_of, photos
from stored.make import HERE

import clt as package
from clt.data.identities import identify, joined
from clt.store.contents import Contents
from clt.store.run_folder import RunFolder


def deliver(folder, labelled):
    for file, name in labelled:
        Path(folder, name).mkdir(parents=True, exist_ok=True)
        shutil.copy(file, Path(folder, name, f"{file.parent.name}-{file.name}"))
    return folder


def answers(run, images="inbox"):
    predictions = package.load(run).predict(images, top=99)
    return {
        (each["path"], choice["label"]): choice["probability"]
        for each in predictions
        for choice in each["top"]
    } | {each["path"]: each["known"] for each in predictions}


class Ledger:
    """What a run should know, kept as a list of learned (file, name) pairs and of renamings."""

    def __init__(self):
        self.events = []

    def labelled(self, end=None):
        pairs = set()
        for kind, what in self.events[:end]:
            pairs = (
                pairs | what if kind == "learn" else {(f, what[1] if n == what[0] else n) for f, n in pairs}
            )
        return pairs

    def forget(self, goes):
        """`goes` takes a file and its present name."""
        for at, (kind, what) in enumerate(self.events):
            later = [renaming for other, renaming in self.events[at:] if other == "rename"]
            for file, name in list(what) if kind == "learn" else ():
                now = name
                for old, new in later:
                    now = new if now == old else now
                what -= {(file, name)} if goes(file, now) else set()
        self.events = [
            (kind, what)
            for at, (kind, what) in enumerate(self.events)
            if (what if kind == "learn" else what[0] in {name for _, name in self.labelled(at)})
        ]


@pytest.mark.parametrize(
    ("seed", "head"),
    [(0, "ranpac: {features: 50}"), (1, "ranpac: {features: 0}"), (2, "ranpac: null, simplecil: {}")],
)
def test_any_sequence_of_edits_gives_the_run_that_never_made_the_mistakes(clt, tiny, seed, head):
    rng, ledger, tiny = random.Random(seed), Ledger(), [*tiny, "--set", f"plugins={{{head}}}"]
    pool = sorted(photos("pool", dict.fromkeys("abcdef", 12)).rglob("*.png"))
    photos("inbox", dict.fromkeys("abcdefz", 1), seed=1)
    edits = ["learn", "learn", "rename", "merge", "undo", "images", "class"] * 2
    for step, edit in enumerate(["learn", "learn", *rng.sample(edits, len(edits))]):
        labelled = sorted(ledger.labelled())
        names = sorted({name for _, name in labelled})
        if edit == "learn" or len(names) < 3:
            kinds = rng.sample("abcdef", 3)
            fresh = [file for file in pool if file.parent.name in kinds and file not in dict(labelled)]
            pairs = {(file, file.parent.name) for file in rng.sample(fresh, min(len(fresh), 12))}
            if labelled and (file := rng.choice(labelled)[0]) and (name := rng.choice(names)):
                pairs.add((file, name))  # perhaps under a second class, which a merge makes a repeat
            clt("learn", "run", deliver(f"delivery-{step}", pairs), *tiny)
            ledger.events += [("learn", new) for new in [pairs - set(labelled)] if new]
        elif edit in ("rename", "merge"):
            old, new = rng.sample(names, 2) if edit == "merge" else (rng.choice(names), f"name {step}")
            clt("rename", "run", old, new, *["--merge"] * (edit == "merge"))
            ledger.events.append(("rename", (old, new)))
        elif edit == "undo":
            clt("undo", "run", code=0 if len(ledger.events) > 1 else 2)
            ledger.events = ledger.events[:-1] or ledger.events
        elif edit == "images":
            files = {file for file, _ in rng.sample(labelled, 2)}
            clt("forget", "run", *files, "--yes")
            ledger.forget(lambda file, _, files=files: file in files)
        else:
            clt("forget", "run", "--class", gone := rng.choice(names), "--yes")
            ledger.forget(lambda _, name, gone=gone: name == gone)
        counts = {each["name"]: each["images"] for each in package.info("run")["classes"]}
        assert sorted(name for name, count in counts.items() for _ in range(count)) == sorted(
            name for _, name in ledger.labelled()
        )
        if step % 5 == 0 and step:
            clt("learn", clean := f"clean-{step}", deliver(f"all-{step}", ledger.labelled()), *tiny)
            assert answers("run") == pytest.approx(answers(clean), abs=2e-3)
            assert metrics_of("run")["tasks"][-1]["accuracy"] == metrics_of(clean)["tasks"][-1]["accuracy"]


@pytest.fixture
def shop(clt, tiny):
    clt("learn", "shop", photos("january", {"cup": 6, "secret hat": 6}), *tiny)
    clt("learn", "shop", photos("february", {"pen": 6, "cup": 3}, seed=1))
    photos("inbox", {"cup": 1, "pen": 1, "secret hat": 1}, seed=2)
    return Path("shop")


def test_no_file_holds_a_forgotten_images_features_hashes_or_path(clt, shop):
    file = Path("january/cup/3.png").resolve()
    stored, identity = Contents.stored(RunFolder(shop).record(0)), joined([identify(str(file))])[0]
    traces = [stored.features[stored.paths.tolist().index(str(file))].tobytes(), bytes(file)]
    traces += [np.asarray(identity[key]).tobytes() for key in ("pixels", "file", "sha256", "sketch")]
    shutil.copytree(shop / "task-000", shop / ".task-002.unfinished")  # as a killed `learn` leaves one

    def held():
        return [any(trace in content for content in contents(shop).values()) for trace in traces]

    assert all(held())
    file.unlink()  # so it is known by its path alone
    assert json.loads(clt("forget", shop, file, "--yes", "--json").out)["images"] == 1
    assert not any(held())
    clt("rename", shop, "secret hat", "secret cap")
    clt("forget", shop, "--class", "secret cap", "--yes")
    assert not any(b"secret" in content for content in contents(shop).values())
    assert package.load(shop, task=0).classes == ["cup"]


def test_forgetting_a_whole_delivery_leaves_the_files_of_a_run_that_never_had_it(clt, tiny, shop):
    clt("forget", shop, "january", "--yes")
    clt("learn", "clean", "february", *tiny)
    ours, clean = (
        {file.relative_to(run): each for file, each in contents(run).items() if file.name != "manifest.json"}
        for run in ("shop", "clean")
    )
    assert ours == clean


@pytest.mark.parametrize(
    "edit", ["forget shop january --yes", "rename shop pen cup --merge", "rename shop cup mug", "undo shop"]
)
def test_a_kill_at_any_point_leaves_the_old_run_or_the_new_one(clt, shop, monkeypatch, edit):
    def stopping(real):
        def call(*arguments, **options):
            states.append(contents(shop))
            return real(*arguments, **options)

        return call

    def visible(files):
        return {file: each for file, each in files.items() if not file.parts[1].startswith(".")}

    old, states = contents(shop), []
    with monkeypatch.context() as patch:
        for name in ("replace", "rename", "unlink", "rmdir"):
            patch.setattr(os, name, stopping(getattr(os, name)))
        clt(*edit.split())
    new, outcomes = contents(shop), []
    for state in states:
        shutil.rmtree(shop)
        for file, content in state.items():
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_bytes(content)
        package.info(shop)
        outcomes.append([old, new].index(visible(contents(shop))))
    assert outcomes == sorted(outcomes) and set(outcomes) == {0, 1}


def test_a_revision_in_someone_elses_run_reaches_nothing_outside_it(shop):
    (shop / ".revision").mkdir()
    for name in ("...removed", "..removed"):
        (shop / ".revision" / name).touch()
    (shop / ".revision/recipe.yaml").symlink_to(Path("january/cup/0.png").resolve())
    assert len(package.info(shop)["classes"]) == 3
    assert Path("january/cup/0.png").exists()


def test_forget_asks_first_and_mistakes_change_nothing(clt, shop, monkeypatch):
    before = contents(shop)
    for command, expected in {
        "forget shop --class cup": "9 photos, and with them the class cup, and cannot be undone",
        "forget shop --class cap --yes": "Did you mean 'cup'",
        "forget shop january/cup/0.png inbox/cup/0.png --yes": "the pixels or the path of inbox",
        "forget shop january february --yes": "Delete the folder",
        "forget shop": "Name the images",
        "rename shop cup pen": "add --merge",
        "rename shop cup Pen --merge": "only by case",
        "rename shop cup cup": "needs a new name",
    }.items():
        assert expected in clt(*command.split(), code=2).err
    monkeypatch.setattr(sys.stdin, "isatty", lambda: True)
    monkeypatch.setattr("typer.confirm", lambda *_, **__: False)
    assert "Nothing was changed" in clt("forget", shop, "--class", "cup", code=2).err
    assert contents(shop) == before
    monkeypatch.setattr("typer.confirm", lambda *_, **__: True)
    clt("forget", shop, "--class", "cup")
    assert package.load(shop).classes == ["secret hat", "pen"]


def test_a_class_under_a_corrected_name_points_to_rename(clt, shop):
    shutil.copytree("february/pen", "march/pencil")
    assert f"clt rename {shop.resolve()} pen pencil" in clt("learn", shop, "march", code=2).err
    package.rename(shop, "pen", "pencil")
    assert "nothing new" in clt("learn", shop, "march").out
    assert package.undo(shop) == {"undid": "rename", "old": "pen", "new": "pencil", "merged": False}
    assert package.forget(shop, classes="pen")["images"] == 6


def test_a_trained_backbone_is_renamed_and_undone_and_claims_no_more(clt, recipe):
    clt("run", recipe(), "--out", "run")
    inbox, name = photos("inbox", {"z": 2}, seed=1), package.load("run").classes[0]
    before, files = answers("run", inbox), contents("run")
    assert "nothing to take back" in clt("undo", "run", code=2).err
    clt("learn", "run", photos("more", {"z": 10}))
    clt("rename", "run", name, "first")
    assert package.evaluate("run", task=1)["per_class"][0]["name"] == "first"
    for command in ("forget run --class z --yes", "rename run z first --merge", "audit run"):
        assert "the weights hold" in clt(*command.split(), code=2).err
    assert "clt undo" in clt("forget", "run", "--class", "z", code=2).err
    clt("resume", "run", "--task", 2, "--out", "again")
    assert package.load("again").classes[0] == "first"
    clt("undo", "run")
    clt("undo", "run")
    assert (answers("run", inbox), contents("run")) == (before, files)


def test_a_run_in_format_1_is_renamed_and_undone_and_says_why_it_cannot_forget(clt):
    shutil.copytree(HERE / "format-1/learned", "run")
    inbox = HERE / "format-1/colours/test"
    before = answers("run", inbox)
    assert "only sums" in clt("forget", "run", "--class", "a", "--yes", code=2).err
    clt("rename", "run", "a", "apple")
    assert "apple" in clt("info", "run").out
    assert (
        answers("run", inbox)[str(next(inbox.glob("a/*"))), "apple"]
        == before[str(next(inbox.glob("a/*"))), "a"]
    )
    clt("undo", "run")
    assert answers("run", inbox) == before
    clt("undo", "run")
    assert package.load("run").classes == ["a", "b"]


def test_a_class_whose_later_images_were_all_unreadable_can_be_forgotten(clt, shop):
    (photos("march", {"pen": 0, "ink": 3}) / "pen/broken.png").write_text("no image")
    clt("learn", shop, "march", "--set", "data.skip_unreadable=true")
    clt("forget", shop, "--class", "pen", "--yes")
    assert package.load(shop).classes == ["cup", "secret hat", "ink"]
