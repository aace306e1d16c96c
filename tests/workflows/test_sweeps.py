import json
import os
from pathlib import Path

import pytest
from helpers import EVERY_METHOD, Recorder, assert_same_tensors, started, train, wait_for, write_folders

from clt.api import Plugin, hookimpl
from clt.errors import UserError
from clt.recipe.sweep import load_sweep
from clt.workflows import sweeps

SHORT = {"scenario.classes": 5}


@pytest.fixture
def load(tmp_path):
    def read(text, *assignments, seeds=()):
        (tmp_path / "s.yaml").write_text(f"extends: mini\n{text}")
        return load_sweep("s.yaml", assignments, seeds=seeds)

    return read


def test_variants_cross_the_grid_and_set_comes_last(load):
    text = "sweep:\n  seeds: [3, 4]\n  grid: {train.lr: [0.1, 1e-2], scenario.order: [1]}\n"
    text += "  variants: [{name: m=0.1, plugins.bimeco: {}}, {extends: mini_icarl}]"
    sweep = load(text, "train.epochs=1")
    assert [each.name for each in sweep.variants][::3] == [
        "m=0.1, lr=0.1, order=1",
        "mini_icarl, lr=1e-2, order=1",
    ]
    recipes = [each.recipe for each in sweep.variants]
    assert [(r.train.lr, r.train.epochs, "lucir" in r.plugins) for r in recipes] == [
        (0.1, 1, True),
        (0.01, 1, True),
        (0.1, 1, False),
        (0.01, 1, False),
    ]
    assert (sweep.seeds, load(text, seeds=[9]).seeds, load("")) == ([3, 4], [9], None)


def test_a_variants_published_figure_goes_with_its_protocol():
    def figure(*assignments):
        return load_sweep("sweep_bimeco_table4", assignments).variants[0].recipe.published

    assert figure("plugins.tensorboard={}", "device=cpu").average_incremental_accuracy == 60.69
    assert figure("train.epochs=3") is None


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("sweep.grid: {train.lr: 0.1}", "line 2: sweep.grid.train.lr should be a list"),
        ("sweep.grid: {seed: [1, 2]}", "sweep.seeds"),
        ("sweep.grid: {train.rl: [1]}", "In 'rl=1'"),
        ("sweep.seed: [1]", "Did you mean 'seeds'"),
        ("sweep.seeds: [1, 1]", "seed 1 twice"),
        ("sweep.variants: [{train.lr: 1}]", "needs a `name`"),
        ("sweep.variants:\n- name: a\n  train.epoch: 1", "line 4: Unknown train key 'epoch'"),
        ("sweep.grid: {" + ", ".join(f"k{n}: [1, 2, 3]" for n in range(60)) + "}", "the limit is 2,000"),
    ],
)
def test_a_sweeps_mistakes_are_named(load, text, expected):
    with pytest.raises(UserError) as caught:
        load(text)
    assert expected in str(caught.value)


@pytest.mark.parametrize(
    ("base", "method"),
    [
        ("lucir", "bimeco"),
        ("bimeco", "mnemonics"),
        ("replay", "ewc"),
        ("lst", "lst"),
        ("dualnet", "dualnet"),
        ("ranpac", "ranpac"),
    ],
)
def test_a_shared_base_gives_the_tensors_of_training_afresh(recipe, tmp_path, base, method):
    train(recipe(EVERY_METHOD[base], **{"scenario.increment": 4}), tmp_path / "base")
    path, progress = recipe(EVERY_METHOD[method], **SHORT), Recorder()
    train(path, tmp_path / "shared", progress=progress, base=tmp_path / "base")
    assert not {("task 0", 0), ("task 0, long", 0)} & set(progress.epochs)
    assert_same_tensors(train(path, tmp_path / "afresh"), tmp_path / "shared")


def test_a_base_that_differs_is_refused_with_the_difference(recipe, clt, install, tmp_path):
    class Shrinks(Plugin):
        @hookimpl
        def after_task(self, learner):
            learner.head.new.data.mul_(0.5)

    install(shrinks=Shrinks)
    clt("run", path := recipe(**{"scenario.classes": 3}), "--out", "base")
    other = write_folders(tmp_path / "other", "abcdefg", size=(17, 17))
    for change, expected in {
        "plugins.cwd={}": "plugins.cwd.weight is 0.5 here and absent there",
        "plugins.shrinks={}": "plugins.shrinks",
        "plugins={lucir: null}": 'model.head is "LinearHead" here and "CosineHead" there',
        "seed=1": "seed is 1 here and 0 there",
        "scenario.order=2": "data.classes",
        "train.first_task.lr=0.2": "train.lr is 0.2 here",
        f"data.root={other}": "data.images",
    }.items():
        assert expected in clt("run", path, "--base", "base", "--set", change, code=2).err
    assert not (tmp_path / "runs").exists()


def test_a_killed_sweep_resumes_without_repeating_work_and_a_failure_stops_no_other(recipe, clt, tmp_path):
    variants = [
        {"name": "LUCIR"},
        {"name": "diverges", "train.lr": 1e30},
        {"name": "+ DDE/2", "plugins.dde": {}},
    ]
    path = recipe(sweep={"variants": variants}, **SHORT, **{"train.epochs": 4})
    assert "from LUCIR/seed-1" in clt("run", path, "--seeds", "0,1", "--dry-run").out
    with started("run", path, "--seeds", "0,1", "--out", "sweep") as process:
        wait_for(process, "[LUCIR, seed 1] task 1: epoch 1/")
        process.kill()
        process.stderr.read()  # ends when the member has stopped too
    assert "unfinished" in clt("report", "sweep").out
    with started("resume", "sweep") as process:
        log = process.stderr.read()
    assert process.returncode == 1
    assert "2 run(s) failed: diverges/seed-0, diverges/seed-1" in log
    assert not any(
        words in log
        for words in ("[LUCIR, seed 0]", "seed 1] task 0: epoch 4", "[LUCIR, seed 1] task 1: epoch 1/")
    )
    for folder, plugins in (("LUCIR", "lucir"), ("DDE-2", "dde")):
        alone = train(recipe(EVERY_METHOD[plugins], **SHORT), tmp_path / folder, "train.epochs=4", "seed=1")
        assert_same_tensors(alone, tmp_path / "sweep" / folder / "seed-1")
    first, second = (
        json.loads(Path(f"sweep/LUCIR/seed-{seed}/task-001/manifest.json").read_text()) for seed in (0, 1)
    )
    assert first["classes"] == second["classes"] and first["sha256"] != second["sha256"]
    assert "Name one of its runs" in clt("eval", "sweep", code=2).err
    assert "does not hold this sweep" in clt("run", path, "--seeds", "5", "--out", "sweep", code=2).err


def test_runs_spread_over_the_gpus_and_wait_for_their_base(recipe, clt, monkeypatch):
    """With pretend GPUs, and pretend processes that take three looks to finish."""

    class Process:
        exitcode = 0

        def __init__(self, target, args):
            self.path, progress, self.base, changes, _ = args
            self.pipe = os.dup(progress.connection.fileno())  # as a process would hold it
            self.device, self.looks = changes.assignments[-1], 0

        def start(self):
            assert self.device not in [each.device for each in processes if each.looks < 3]
            processes.append(self)

        def is_alive(self):
            self.looks += 1
            (self.path / "task-000").mkdir(exist_ok=True)
            return self.looks < 3

        def join(self):
            os.close(self.pipe)

    processes = []
    monkeypatch.setattr(sweeps.torch.cuda, "device_count", lambda: 3)
    monkeypatch.setattr(sweeps, "wait", lambda *_, **__: [])
    monkeypatch.setattr(sweeps.multiprocessing.get_context("forkserver"), "Process", Process)
    monkeypatch.setattr("clt.cli.sweeping.compare", lambda _: None)
    monkeypatch.setattr("clt.report.formats.print_comparison", lambda _: None)
    clt("run", recipe(device="auto", sweep={"seeds": [0, 1], "grid": {"memory.per_class": [1, 2]}}))
    assert {each.device for each in processes} == {f"device=cuda:{index}" for index in range(3)}
    assert [each.base for each in processes] == [None, None, processes[0].path, processes[1].path]
