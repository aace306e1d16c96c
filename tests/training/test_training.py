import math
import re
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from helpers import assert_same_tensors, history_of, tensors_of, train, train_in_pieces
from hypothesis import given
from hypothesis import strategies as st

import clt
import clt_plugins
from clt.api import Phase, Plugin, Schedule, Seeds, Stream, hookimpl
from clt.method.discovery import installed_plugins
from clt.recipe.schema import Recipe
from clt.runtime.device import start_runtime
from clt.training.optimizer import Optimizer
from clt.training.sampling import Sampling


class Counter(Plugin):
    """Keeps a tensor that grows with each task, and uses it in a loss."""

    weight: float = 0.01

    @hookimpl
    def before_task(self, task, learner):
        earlier = learner.state["draws"] if "draws" in learner.state else torch.empty(0)
        learner.state["draws"] = torch.cat([earlier, torch.rand(1)])

    @hookimpl
    def train_step(self, step):
        return {
            "norm": self.weight * step.learner.state["draws"].sum() * step.student.features.square().mean()
        }


class Misspelt(Plugin):
    @hookimpl
    def train_stp(self, step): ...


class Unmarked(Plugin):
    def train_step(self, step): ...


class WrongArgument(Plugin):
    @hookimpl
    def train_step(self, model): ...


class NotANumber(Plugin):
    @hookimpl
    def train_step(self, step):
        return {"oops": torch.tensor(math.nan)}


class FirstAgain(Plugin):
    @hookimpl
    def select_exemplars(self, count):
        return [0] * count


def test_a_third_partys_tensors_are_checkpointed(recipe, install, tmp_path):
    install(counter=Counter, broken=None)
    path = recipe({"lucir": {}, "counter": {"weight": 0.1}})
    train_in_pieces(path, tmp_path / "pieces", [1, 2, 2])
    assert_same_tensors(train(path, tmp_path / "whole"), tmp_path / "pieces")
    assert tensors_of(tmp_path / "whole")["task-002/main.safetensors:state.draws"].shape == (3,)
    assert history_of(tmp_path / "whole", 1)[0]["losses"]["counter.norm"] > 0


@pytest.mark.parametrize(
    ("plugin", "code", "expected"),
    [
        (None, 2, "'theirs' (third_party:theirs) failed to import"),
        (Misspelt, 2, "'theirs': Unknown hook 'train_stp'. Did you mean 'train_step'"),
        (Unmarked, 2, "'theirs': train_step would never be called"),
        (WrongArgument, 2, "'theirs' for hook 'train_step'"),
        (NotANumber, 1, "theirs.oops is not finite"),
        (FirstAgain, 1, "'theirs' must pick 3 distinct rows"),
    ],
)
def test_a_faulty_plugin_is_named(recipe, install, clt, plugin, code, expected):
    install(theirs=plugin)
    assert expected in clt("run", recipe({"theirs": {}}), code=code).err


def test_the_engine_names_no_plugin_and_plugins_use_only_the_api():
    # CUDA graphs are replayed too, and wandb is also a package that timm imports.
    names = "|".join(set(installed_plugins()) - {"replay", "wandb"})
    for file in Path(clt.__file__).parent.rglob("*.py"):
        assert not re.search(rf"""["']({names})["']|clt_plugins""", file.read_text()), file
    for file in Path(clt_plugins.__file__).parent.rglob("*.py"):
        assert set(re.findall(r"(?:from|import) (clt\b[\w.]*)", file.read_text())) <= {"clt.api"}, file


@given(st.integers(1, 300), st.integers(2, 128), st.integers(1, 5))
def test_batches_are_full_and_show_every_image_each_epoch(count, batch_size, epochs):
    phase = Phase("main", Schedule(epochs=epochs, batch_size=batch_size), [Stream()], [], [])
    samples = type("Samples", (list,), {"is_memory": np.zeros(count, dtype=bool)})(range(count))
    sampling = Sampling(phase, samples, Seeds((0,)))
    batches = [request.rows for request in sampling.requests(0)]
    assert {len(rows) for rows in batches} == {max(2, min(batch_size, count))}
    assert all(sampling.steps(epoch) for epoch in range(epochs))
    seen = np.bincount(np.concatenate(batches), minlength=count)
    assert seen.min() >= epochs
    assert count == 1 or seen.max() <= epochs + 1
    later = [request.rows for request in sampling.requests(epochs - 1)]
    assert np.array_equal(later, batches[-len(later) :])


@pytest.mark.parametrize(
    ("schedule", "expected"),
    [
        ({"milestones": [0.5, 0.75]}, [1, 1, 0.1, 0.01]),
        ({"schedule": "cosine"}, [0.9619, 0.6913, 0.3087, 0.0381]),
        ({"schedule": "cosine", "warmup": 0.5}, [0.25, 0.75, 0.8536, 0.1464]),
    ],
)
def test_the_rate_decays_within_a_task_and_resets_between(recipe, tmp_path, monkeypatch, schedule, expected):
    rates = []
    monkeypatch.setattr(Optimizer, "descend", lambda self, _: rates.append(self.inner.param_groups[0]["lr"]))
    settings = {"epochs": 4, "batch_size": 500, "lr": 1} | schedule
    train(recipe("replay", train=settings), tmp_path / "run", "scenario.classes=5")
    assert rates == pytest.approx(expected * 2, abs=1e-4)


@pytest.mark.parametrize(
    ("budget", "expected"), [("per_class=20", [36, 60]), ("total=14", [12, 10]), ("per_class=0", [0, 0])]
)
def test_memory_keeps_the_best_of_each_class_within_its_budget(recipe, install, tmp_path, budget, expected):
    class Watcher(Plugin):
        @hookimpl
        def before_task(self, task):
            kept = task.samples.keeping(task.samples.is_memory)
            seen.append(
                SimpleNamespace(count=len(kept), distinct=len(kept.pixels.unique(dim=0)) if len(kept) else 0)
            )
            assert sorted(kept.ranks) == sorted([*range(len(kept) // max(1, len(task.old)))] * len(task.old))

    seen = []
    install(watcher=Watcher)
    run = train(recipe({"watcher": {}}), tmp_path / "run", f"memory.{budget}")
    assert [each.count for each in seen[1:]] == [each.distinct for each in seen[1:]] == expected
    stored = tensors_of(run, "memory")
    assert set(stored["task-002/memory.safetensors:labels"].tolist()) <= {5, 6}  # each is stored once


def test_a_plugin_that_draws_leaves_the_data_order_alone(recipe, install, tmp_path):
    class Draws(Plugin):
        @hookimpl
        def augment(self, seeds):
            seeds.generator("mine").random(5)
            torch.rand(5)

    install(draws=Draws)
    assert_same_tensors(
        train(recipe(), tmp_path / "plain"), train(recipe(), tmp_path / "with", "plugins.draws={}")
    )


@pytest.mark.parametrize(
    ("instructions", "limit", "dtype"),
    [
        pytest.param("avx2 sse4a", "", torch.float32, id="Zen 3"),
        pytest.param("avx512_bf16 sse4a", "", torch.bfloat16, id="Zen 5"),
        pytest.param("avx512_bf16 sse4a", "AVX512_CORE_VNNI", torch.float32, id="emulated"),
        pytest.param("avx512_bf16 amx_bf16", "", torch.bfloat16, id="Xeon"),
        pytest.param("avx512_bf16", "", torch.float32, id="Xeon without AMX"),
    ],
)
def test_bfloat16_is_the_default_only_where_it_is_faster(monkeypatch, instructions, limit, dtype):
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: dict.fromkeys(instructions.split(), True))
    monkeypatch.setattr(torch.ops.mkldnn, "_is_mkldnn_bf16_supported", lambda: True)
    monkeypatch.setenv("ONEDNN_MAX_CPU_ISA", limit)
    assert start_runtime(Recipe(data={"root": "."}, device="cpu")).dtype == dtype
