import csv
import json
import shutil
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
import torch
from helpers import (
    assert_same_tensors,
    contents,
    decode_view,
    metrics_of,
    photos,
    train,
    train_in_pieces,
    write_shard,
)
from hypothesis import given
from hypothesis import strategies as st
from torch.nn import functional as F

import clt as package
from clt.api import Phase, Plugin, Samples, Seeds, hookimpl
from clt.data.subsets import long_tail
from clt.recipe.schema import Scenario
from clt.store.image_record import Role
from clt.store.run_folder import RunFolder
from clt.training.stream import OnlineStream

DOMAINS = ["photo", "sketch", "art"]
ONLINE = {"scenario.online": True, "memory": {"per_class": None, "total": 15}, "train.batch_size": 5}


@pytest.fixture
def domains():
    for seed, domain in enumerate([*DOMAINS, "unlisted"]):
        photos(f"domains/{domain}/train", dict.fromkeys("abc", 6 + seed), seed, size=(16, 16))
        photos(f"domains/{domain}/test", dict.fromkeys("abc", 2 + seed), 9 + seed, size=(16, 16))
    return Path("domains").resolve()


def plan_of(clt, *arguments):
    return json.loads(clt("run", *arguments, "--dry-run", "--json").out)["tasks"]


def test_domains_are_tasks_and_each_has_its_accuracy(clt, recipe, domains):
    path = recipe("replay", root=domains, **{"scenario.domains": DOMAINS, "train.lr": 0.003})
    plan = plan_of(clt, path)
    assert [(each["domain"], each["train_images"], each["test_images"]) for each in plan] == [
        ("photo", 18, 6),
        ("sketch", 21, 15),
        ("art", 24, 27),
    ]
    shown = clt("run", path, "--out", "run")
    assert "42 image(s) that are in none of scenario.domains" in shown.err
    assert "sketch" in shown.out and "Forward transfer" in shown.out

    def accuracy(task, domain):
        files = sorted(domains.glob(f"{domain}/test/*/*.png"))
        labels = [each["label"] for each in package.load("run", task=task).predict(files)]
        return 100 * np.mean([label == file.parent.name for label, file in zip(labels, files, strict=True)])

    metrics = metrics_of("run")
    assert metrics["tasks"][2]["by_domain"] == pytest.approx({name: accuracy(2, name) for name in DOMAINS})
    assert metrics["forward_transfer"] == pytest.approx(np.mean([accuracy(0, "sketch"), accuracy(1, "art")]))
    drops = [accuracy(2, name) - accuracy(task, name) for task, name in enumerate(DOMAINS[:2])]
    assert metrics["backward_transfer"] == pytest.approx(np.mean(drops))
    assert package.evaluate("run", task=1)["by_domain"] == metrics["tasks"][1]["by_domain"]
    assert Counter(RunFolder(Path("run")).images()["domain"].tolist()) == {0: 24, 1: 30, 2: 36}

    train_in_pieces(path, "pieces", [1, 2, 2])
    assert_same_tensors("run", "pieces")
    clt("learn", "run", photos("more", {"a": 6, "z": 6}, seed=20))
    assert len(metrics_of("run")["tasks"][3]["by_task"]) == 4


def test_each_domain_keeps_an_equal_share_of_the_exemplars(recipe, domains):
    settings = {"scenario.domains": DOMAINS, "memory.per_class": 6, "train.epochs": 0}
    folder = RunFolder(Path(train(recipe("replay", root=domains, **settings), "run")))
    domain_of = {
        decode_view(str(file), 16).numpy().tobytes(): file.parts[-4] for file in domains.rglob("*.png")
    }
    for task, share in enumerate((18, 9, 6)):
        (images, _), _ = folder.task(task).exemplars()
        found = Counter(domain_of[decode_view(image, 16).numpy().tobytes()] for image in images)
        assert found == dict.fromkeys(DOMAINS[: task + 1], share)


def test_images_that_change_sides_to_stay_with_their_copies_keep_their_domain(clt, recipe):
    for seed, domain in enumerate(DOMAINS):
        for file in sorted(photos(f"flat/{domain}", dict.fromkeys("ab", 8), seed).rglob("*.png")):
            shutil.copy(file, file.with_stem(f"copy of {file.stem}"))
    settings = {"scenario.domains": DOMAINS, "data.validation": 0.5, "train.epochs": 0}
    plan = plan_of(clt, path := recipe("replay", root="flat", **settings))
    assert sum(each["train_images"] for each in plan) == plan[-1]["test_images"] == 48
    assert RunFolder(Path(train(path, "run"))).survey().swapped


def test_a_domain_column_serves_as_folders_do(clt, recipe, domains):
    rows = [(file, file.parent.name, *file.parts[-3:-5:-1]) for file in sorted(domains.rglob("*.png"))]
    flat = [(file.rename(f"{at}.png"), *rest) for at, (file, *rest) in enumerate(rows)]
    with Path("labels.csv").open("w") as file:
        csv.writer(file).writerows([("path", "label", "split", "Domain"), *flat])
    path = recipe("replay", root="labels.csv", **{"scenario.domains": DOMAINS})
    assert [each["train_images"] for each in plan_of(clt, path)] == [18, 21, 24]
    for shade, split in enumerate(("train", "test")):
        columns = {"label": [0, 1, 0, 1, 1], "domain": [1, 1, 0, 0, 0]}
        write_shard(Path(f"shards/{split}.parquet"), 50 * shade, {"domain": ["x", "y"]}, **columns)
    path = recipe("replay", root="shards", **{"scenario.domains": ["y", "x"]})
    assert [each["train_images"] for each in plan_of(clt, path)] == [2, 3]


def test_mistakes_about_domains_are_named(clt, recipe, domains):
    assert "scenario.domains" in clt("run", recipe(root=domains), code=2).err
    assert (
        "'sketch'" in clt("run", recipe(root=domains, **{"scenario.domains": ["photo", "skech"]}), code=2).err
    )
    photos("domains/art/train", {"d": 3})
    refusal = clt("run", recipe(root=domains, **{"scenario.domains": DOMAINS}), code=2).err
    assert "'photo' has no training image of d" in refusal


@pytest.mark.parametrize("validation", [0, 0.25])
def test_few_shots_are_all_that_later_tasks_see(clt, recipe, steps, validation):
    path = recipe("replay", **{"scenario.shots": 2, "data.validation": validation, "memory.per_class": 0})
    whole = 12 - round(12 * validation)
    assert [each["images_by_class"] for each in plan_of(clt, path)] == [[whole] * 3, [2, 2], [2, 2]]
    train(path, "run")
    assert {len(step.batches[0].labels) for step in steps if step.task} == {4}
    roles = Counter(RunFolder(Path("run")).images()["role"].tolist())
    assert (roles[Role.TRAIN], roles[Role.UNUSED]) == (3 * whole + 8, 4 * (whole - 2))


def test_a_long_tail_falls_exponentially_in_either_order_and_leaves_the_test_set_whole(clt, recipe):
    sizes = long_tail(np.full(100, 500), Scenario(imbalance=100))
    assert sizes.tolist() == [int(500 * 0.01 ** (rank / 99)) for rank in range(100)]
    plans = [
        plan_of(clt, recipe(**{"scenario.imbalance": 6, "scenario.imbalance_order": order}))
        for order in ("largest_first", "shuffled")
    ]
    first, shuffled = ([size for each in plan for size in each["images_by_class"]] for plan in plans)
    assert first == [12, 8, 6, 4, 3, 2, 2] == sorted(shuffled, reverse=True) != shuffled
    assert plans[0][-1]["test_images"] == 35
    assert "Lower it to 12" in clt("run", recipe(**{"scenario.imbalance": 20}), code=2).err


def test_an_online_task_shows_each_image_once_beside_a_reservoir_of_earlier_ones(recipe, steps):
    run = train(recipe("replay", **ONLINE), "run")
    for task, (exemplars, count) in enumerate([(0, 36), (15, 24), (15, 24)]):
        arrived, replayed = [], set()
        for (batch,) in (step.batches for step in steps if step.task == task):
            new, old = (batch.rows[mask].tolist() for mask in (~batch.is_memory, batch.is_memory))
            assert len(old) == (len(new) if arrived or task else 0)
            assert set(old) <= {*arrived, *range(exemplars)}
            arrived += new
            replayed.update(old)
        assert sorted(arrived) == list(range(exemplars, exemplars + count))
        assert replayed & set(arrived)
        assert sum(RunFolder(Path(run)).record(task).manifest.reservoir) == 15
    metrics = metrics_of(run)
    assert [len(task["anytime"]) for task in metrics["tasks"]] == [4] * 3
    assert metrics["anytime_accuracy"] == pytest.approx(
        np.mean([each["anytime"] for each in metrics["tasks"]])
    )
    assert [task["anytime"][-1] for task in metrics["tasks"]] == [
        task["accuracy"] for task in metrics["tasks"]
    ]


def test_an_online_run_resumes_exactly_and_scoring_it_midway_changes_nothing(clt, recipe):
    path = recipe("er_ace", **ONLINE, **{"scenario.updates": 2, "train.milestones": []})
    train(path, "whole")
    train_in_pieces(path, "pieces", [1, 4, 3])
    assert_same_tensors("whole", "pieces")
    train(path, "unscored", "scenario.evaluations=1")
    assert contents("whole")[Path("whole/task-002/main.safetensors")] == (
        Path("unscored/task-002/main.safetensors").read_bytes()
    )
    clt("learn", "whole", photos("more", {"a": 8, "z": 8}))
    assert sum(RunFolder(Path("whole")).record(3).manifest.reservoir) == 15


def test_online_runs_share_task_0_only_if_it_would_be_the_same(clt, recipe):
    train(recipe("replay", **ONLINE), "base")
    path = recipe("er_ace", **ONLINE)
    assert_same_tensors(train(path, "shared", base=Path("base")), train(path, "alone"))
    assert "scenario.reservoir" in clt("run", path, "--base", "base", "--set", "memory.total=9", code=2).err
    assert "scored_midway" in clt("run", recipe({"icarl": {}}, **ONLINE), "--base", "base", code=2).err


def after_stream(tasks, capacity, seed):
    """The stream's positions that the reservoir ends with, and its contents after each task."""
    positions, labels, ranks = (np.empty(0, int) for _ in range(3))
    seen = 0
    for index, new in enumerate(tasks):
        is_memory = np.arange(len(labels) + len(new)) < len(labels)
        positions, labels = np.append(positions, seen + np.arange(len(new))), np.append(labels, new)
        samples = Samples(
            list(positions), labels, is_memory, np.append(ranks, [-1] * len(new)), torch.empty(0)
        )
        ranks = OnlineStream(samples, capacity, seen, Seeds((seed, index))).final_ranks()
        positions, labels, ranks, seen = (
            positions[ranks >= 0],
            labels[ranks >= 0],
            ranks[ranks >= 0],
            seen + len(new),
        )
    return positions, labels, ranks


def test_every_image_is_as_likely_to_stay_in_the_reservoir():
    tasks, draws = [[0] * 8 + [1] * 2, [2] * 5, [0, 3, 3, 3, 3]], 1500
    stayed = np.bincount(np.concatenate([after_stream(tasks, 5, seed)[0] for seed in range(draws)]))
    assert stayed / draws == pytest.approx(np.full(20, 0.25), abs=4 * (0.25 * 0.75 / draws) ** 0.5)


@given(
    st.lists(st.lists(st.integers(0, 4), min_size=1, max_size=9), min_size=1, max_size=4), st.integers(0, 12)
)
def test_the_reservoir_is_full_and_each_class_keeps_its_lowest_ranks(tasks, capacity):
    _, labels, ranks = after_stream(tasks, capacity, 0)
    assert len(labels) == min(capacity, sum(map(len, tasks)))
    assert all(sorted(ranks[labels == label]) == list(range((labels == label).sum())) for label in labels)


@pytest.mark.parametrize(("changes", "share"), [(ONLINE, 0), ({}, 2 / 7)], ids=["online", "offline"])
def test_er_ace_leaves_absent_old_classes_out_of_the_new_images_loss(recipe, steps, changes, share):
    train(recipe("er_ace", **changes, precision="float32"), "run")
    step = next(each for each in steps if each.task == 2)
    (batch,) = step.batches
    logits, new = step.learner(batch.images, "main").logits, ~batch.is_memory
    expected = F.cross_entropy(logits[new, 5:], batch.labels[new] - 5)
    expected += (1 - share) * F.cross_entropy(logits[~new], batch.labels[~new])
    expected += share * F.cross_entropy(logits[new], batch.labels[new])
    assert step.losses == pytest.approx({"er_ace.classification": expected.item()}, rel=1e-4)


def test_a_method_that_makes_no_sense_in_a_scenario_says_why(clt, recipe, domains):
    assert "set plugins.lucir.imprint=false" in clt("run", recipe("lucir", **ONLINE), code=2).err
    path = recipe({"wa": {}}, domains, **{"scenario.domains": DOMAINS})
    assert "'wa' cannot learn domains: it aligns" in clt("run", path, code=2).err


def test_bimeco_learns_online_on_a_host_that_does_not_look_ahead(recipe, steps):
    train(recipe({"lucir": {"imprint": False}, "bimeco": {}}, **ONLINE), "run")
    short, long = next(each.batches for each in steps if each.task == 1)
    assert (short.is_memory.sum(), long.is_memory.sum()) == (5, 6)  # 2 of the 5 classes are new
    assert set(long.rows[~long.is_memory].tolist()) <= set(short.rows.tolist())


def test_a_second_pass_and_a_budget_by_class_are_refused_online(clt, recipe, install):
    class Again(Plugin):
        @hookimpl
        def plan_phases(self, phases):
            phases.append(Phase(**vars(phases[0]) | {"name": "again"}))

    install(again=Again)
    assert "'again' is no single pass" in clt("run", recipe({"again": {}}, **ONLINE), code=2).err
    assert "memory.total" in clt("run", recipe("replay", **{"scenario.online": True}), code=2).err


@pytest.mark.parametrize(
    "changes",
    [{"data.validation": 0.2, "data.calibration": 0.1, "scenario.shots": 6}, ONLINE],
    ids=["few", "online"],
)
def test_an_extended_run_is_the_run_that_was_planned_so(clt, recipe, changes):
    path = recipe("replay", **changes)
    train(path, "planned", "scenario.classes=7")
    train(path, "extended", "scenario.classes=3")
    clt("resume", "extended", "--classes", 5, "--out", "copy")
    clt("resume", "copy", "--classes", 7)
    assert_same_tensors("planned", "copy")
    assert len(metrics_of("extended")["tasks"]) == 1
    for name in ("recipe.yaml", "data.json", "images.safetensors"):
        assert Path("planned", name).read_bytes() == Path("copy", name).read_bytes()


@pytest.mark.parametrize(
    ("change", "classes", "reason"),
    [
        ("scenario.classes=5", 4, "has 5 already"),
        ("scenario.classes=4", 7, "its last task has 1 classes"),
        ("scenario={classes: 5, imbalance: 2}", 7, "scenario.imbalance"),
        ("scenario.classes=5", 9, "only 7 classes"),
    ],
)
def test_an_extension_that_could_not_have_been_planned_is_refused(clt, recipe, change, classes, reason):
    before = contents(train(recipe("replay", **{"train.epochs": 0}), "run", change))
    assert reason in clt("resume", "run", "--classes", classes, code=2).err
    assert contents("run") == before
