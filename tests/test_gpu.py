import json

import pytest
import torch
import yaml
from helpers import (
    EVERY_METHOD,
    METHODS,
    ON_A_VIT,
    Recorder,
    assert_same_tensors,
    history_of,
    metrics_of,
    tensors_of,
    train,
    train_in_pieces,
    write_folders,
)

import clt as package
from clt.api import Plugin, hookimpl

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")

EXACT = "device=cuda", "deterministic=true", "train.batch_size=4", "scenario.classes=5"
ABLATIONS = "guidance: outputs", "guidance: l2", "guidance: importance", "stop_gradient: false"
TRAINED = {name: each for name, each in EVERY_METHOD.items() if name not in ("simplecil", "ranpac")}
TRAINED |= {"stacked": METHODS["stacked"]}
TRAINED |= {
    each: {"lucir": {}, "bimeco": yaml.safe_load(each) | {"consolidation": 0.1}} for each in ABLATIONS
}


class Eager(Plugin):
    capturable = False


class Draws(Plugin):
    @hookimpl
    def train_step(self, step):
        return {"draw": torch.rand(())}


class Waits(Plugin):
    capturable = True

    @hookimpl
    def train_step(self, step):
        return {"zero": step.student.logits.sum() * 0} if step.batch.labels.max().item() >= 0 else {}


@pytest.fixture
def replays(monkeypatch):
    calls, replay = [], torch.cuda.CUDAGraph.replay
    monkeypatch.setattr(torch.cuda.CUDAGraph, "replay", lambda graph: calls.append(replay(graph)))
    return calls


@pytest.fixture
def check_graph(install, tmp_path, replays):
    def check(recipe, *changes):
        install(eager=Eager)
        train(recipe, tmp_path / "eager", *EXACT, *changes, "plugins.eager={}")
        assert not replays
        progress = Recorder()
        train(recipe, tmp_path / "graphed", *EXACT, *changes, progress=progress)
        assert not [note for note in progress.notes if "CUDA graph" in note]
        assert replays
        assert_same_tensors(tmp_path / "eager", tmp_path / "graphed")

    return check


def test_an_online_stream_with_a_short_last_batch_equals_eager_steps(recipe, check_graph):
    check_graph(recipe("er_ace"), "scenario.online=true", "memory.total=9", "train.batch_size=5")


@pytest.mark.parametrize("method", TRAINED.values(), ids=TRAINED)
def test_a_replayed_graph_equals_eager_steps(recipe, check_graph, method):
    check_graph(recipe(method))


@pytest.mark.parametrize("method", ON_A_VIT)
def test_a_pretrained_vits_graph_equals_eager_steps(recipe, check_graph, on_vit, method):
    check_graph(recipe(ON_A_VIT[method], **on_vit), "precision=auto")


def test_muons_graph_on_the_fast_trunk_equals_eager_steps(recipe, check_graph):
    check_graph(recipe(), "model.backbone=fast_trunk_slim", "data.image_size=32", "train.optimizer=muon")


def test_a_delivery_is_learned_and_edited_as_on_a_cpu(clt, tiny, data):
    def probabilities(device):
        clt("learn", device, data, *tiny, "--set", f"device={device}", "--set", "precision=float32")
        clt("forget", device, "--class", "a", "--yes")
        return [each["probability"] for each in package.load(device, device=device).predict(data / "test")]

    assert probabilities("cuda") == pytest.approx(probabilities("cpu"), abs=0.001)


@pytest.mark.parametrize("method", ["lucir", "bimeco", "lst"])
def test_resume_is_exact(recipe, tmp_path, method):
    train_in_pieces(recipe(method), tmp_path / "pieces", [1, 2], *EXACT)
    assert_same_tensors(train(recipe(method), tmp_path / "whole", *EXACT), tmp_path / "pieces")


def test_a_streamed_vit_resumes_exactly(recipe, tmp_path):
    root = write_folders(tmp_path / "large", "abcde", size=(120, 100), suffix="jpg")
    changes = {"model.backbone": "vit_tiny_convstem", "data.image_size": 96}
    path = recipe("lst", root, train={"optimizer": "adamw", "lr": 1e-3, "schedule": "cosine"}, **changes)
    train_in_pieces(path, tmp_path / "pieces", [1, 6], *EXACT)
    assert_same_tensors(train(path, tmp_path / "whole", *EXACT), tmp_path / "pieces")


def test_a_plugin_that_waits_for_the_gpu_runs_eagerly(recipe, install, tmp_path, replays):
    install(waits=Waits)
    progress = Recorder()
    train(recipe(), tmp_path / "waits", *EXACT, "plugins.waits={}", progress=progress)
    assert not replays
    assert any("test_gpu.py" in note for note in progress.notes)
    assert_same_tensors(train(recipe(), tmp_path / "plain", *EXACT), tmp_path / "waits")


def test_a_plugins_draws_on_the_cpu_go_on_changing(recipe, install, tmp_path):
    install(draws=Draws)
    run = train(recipe(), tmp_path / "run", *EXACT, "train.epochs=3", "plugins.draws={}")
    assert len({epoch["losses"]["draws.draw"] for epoch in history_of(run, 0)}) == 3


@pytest.mark.parametrize("method", ["bimeco", "lst"])
def test_float32_losses_match_the_cpu(recipe, tmp_path, method):
    # At a real rate, rounding alone sends tiny BatchNorm networks apart within a few steps.
    common = "precision=float32", "train.lr=0.000001", "scenario.classes=5"
    cpu = train(recipe(method), tmp_path / "cpu", *common)
    gpu = train(recipe(method), tmp_path / "gpu", *common, "device=cuda")
    for task in (0, 1):
        for ours, theirs in zip(history_of(gpu, task), history_of(cpu, task), strict=True):
            assert ours["losses"] == pytest.approx(theirs["losses"], rel=0.005, abs=0.0005)


def test_a_compiled_run_is_evaluated_alike_on_a_cpu(recipe, clt, tmp_path):
    run = train(recipe(), tmp_path / "run", "device=cuda", "compile=true", "train.epochs=8")
    assert tensors_of(run).keys() == tensors_of(train(recipe(), tmp_path / "cpu")).keys()
    on_cpu = json.loads(clt("eval", run, "--device", "cpu", "--json").out)
    assert on_cpu["accuracy"] == metrics_of(run)["tasks"][-1]["accuracy"] > 50


@pytest.mark.parametrize("method", ["ranpac", "simplecil", "icarl", "bimeco"])
def test_a_run_learns_more_and_predicts_as_on_a_cpu(recipe, clt, tmp_path, method):
    run = train(recipe(EVERY_METHOD[method]), tmp_path / "run", "device=cuda")
    more = write_folders(tmp_path / "more", ["i", "c"], train=8, test=3, size=(18, 18))
    clt("learn", run, more)
    assert metrics_of(run)["tasks"][-1]["classes"] == 8
    on_gpu, on_cpu = (package.load(run, device=each).predict(more / "test") for each in ("cuda", "cpu"))
    expected = [each["probability"] for each in on_cpu]
    assert [each["probability"] for each in on_gpu] == pytest.approx(expected, abs=0.001)


def test_analyses_match_the_cpu(recipe, clt, tmp_path):
    def analysed(*arguments):
        return json.loads(clt("analyze", *arguments, run, "--json").out)

    run = train(recipe("bimeco"), tmp_path / "run", "device=cuda", "train.epochs=10")
    on_cpu = analysed("mmd", "--device", "cpu")["mmd"]
    assert analysed("mmd", "--device", "cuda")["mmd"] == pytest.approx(on_cpu, abs=0.001)
    clean, noisy = analysed("noise", "--level", 0, "--level", 5, "--device", "cuda")["noise"]
    assert clean["accuracy"] > 50 > noisy["accuracy"]
    assert len(analysed("tsne", "--device", "cuda")["tasks"]) == 3


def test_micro_batches_resume_exactly(recipe, tmp_path):
    settings = *EXACT, "train.batch_size=8", "micro_batch=4"
    train_in_pieces(recipe("bimeco"), tmp_path / "pieces", [1, 2], *settings)
    assert_same_tensors(train(recipe("bimeco"), tmp_path / "whole", *settings), tmp_path / "pieces")


def test_a_sweeps_member_equals_its_own_run(recipe, clt, tmp_path):
    settings = [word for each in EXACT for word in ("--set", each)]
    clt("run", recipe(), "--seeds", "0,1", "--out", "sweep", *settings)
    (member,) = tmp_path.glob("sweep/**/seed-1")
    assert_same_tensors(train(recipe(), tmp_path / "alone", *EXACT, "seed=1"), member)
