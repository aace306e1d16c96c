"""What a CUDA graph needs of a step, as far as a CPU can show it."""

from collections import defaultdict
from itertools import pairwise

import pytest
import torch
from helpers import EVERY_METHOD, ON_A_VIT, Recorder, Stopped, train, write_folders
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from clt.api import Plugin, hookimpl
from clt.runtime.device import Runtime
from clt.training.update import Update

WAITING = {"item", "_local_scalar_dense", "is_nonzero", "nonzero", "masked_select", "equal", "lift_fresh"}


class Program(TorchDispatchMode):
    """Records what a graph would: operations, their Python values, and which lasting tensors they read."""

    def __init__(self, batches):
        super().__init__()
        self.operations, self.read = [], []
        self.own = {address(tensor) for batch in batches for tensor in batch.tensors()}

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        result, inputs = operation(*args, **kwargs or {}), tree_leaves((args, kwargs))
        self.operations.append((operation.overloadpacket.__name__, *map(self.described, inputs)))
        self.own |= set(map(address, tensors_in(result))) - set(map(address, tensors_in(inputs)))
        return result

    def described(self, value):
        if not isinstance(value, torch.Tensor):
            return value
        if address(value) in self.own:
            return value.shape
        self.read.append(value)  # so that no other tensor gets its address
        return value.shape, value.data_ptr()


def address(tensor):
    return tensor.untyped_storage().data_ptr()


def tensors_in(values):
    return [each for each in tree_leaves(values) if isinstance(each, torch.Tensor)]


@pytest.fixture
def faults(recipe, tmp_path, monkeypatch):
    """Trains, and returns the operations that wait for the device or differ from the step before."""

    def record(update, batches):
        with Program(batches) as program:
            terms = real(update, batches)
        phases[update].append(program)
        return terms

    def run(plugins, **changes):
        root = write_folders(tmp_path / "data", "abcd", train=3, test=1)
        changes |= {"scenario.first": 2, "train.batch_size": 6, "checkpoint.every_seconds": 60}
        train(recipe(plugins, root, **changes), tmp_path / "run")
        programs = [[step.operations for step in steps] for steps in phases.values()]
        found = {name for steps in programs for step in steps for name, *_ in step} & WAITING
        pairs = [pair for steps in programs for pair in pairwise(steps)]
        assert pairs
        return found | {now[0] for pair in pairs for then, now in zip(*pair, strict=True) if then != now}

    phases, real = defaultdict(list), Update._terms
    monkeypatch.setattr(Update, "_terms", record)
    monkeypatch.setattr(torch.backends.cpu, "get_cpu_capability", lambda: "DEFAULT")  # no Winograd
    return run


@pytest.mark.parametrize("method", [*EVERY_METHOD, *sorted(ON_A_VIT.keys() - {"fecam", "fetril"})])
def test_a_built_in_methods_steps_are_one_program(faults, on_vit, method):
    assert not faults((EVERY_METHOD | ON_A_VIT)[method], **on_vit if method in ON_A_VIT else {})


class Ramp(Plugin):
    @hookimpl
    def before_task(self, learner):
        learner.state["ramp"] = torch.zeros(())

    @hookimpl
    def before_epoch(self, learner):
        learner.state["ramp"] = learner.state["ramp"] + 1

    @hookimpl
    def train_step(self, step):
        return {"size": step.learner.state["ramp"] * step.student.logits.mean()}


class Draws(Plugin):
    @hookimpl
    def train_step(self, step):
        return {"size": step.student.logits.mean() + torch.rand(()).item()}


class Promises(Plugin):
    capturable = True

    @hookimpl
    def train_step(self, step):
        return {"size": step.student.logits.mean()}


class Selects(Plugin):
    @hookimpl
    def select_exemplars(self, count):
        return range(count)


@pytest.mark.parametrize(("plugin", "expected"), [(Ramp, {"mul"}), (Draws, {"_local_scalar_dense", "add"})])
def test_a_step_that_varies_is_found(faults, install, plugin, expected):
    install(theirs=plugin)
    assert faults({"theirs": {}}) == expected


@pytest.fixture
def graphs_stop_the_run(monkeypatch):
    def stop(*_):
        raise Stopped

    monkeypatch.setattr(Runtime, "can_graph", True)
    monkeypatch.setattr("clt.training.phase.GraphedUpdate", stop)


def test_a_plugin_that_promises_nothing_is_not_replayed(recipe, install, tmp_path, graphs_stop_the_run):
    install(theirs=Ramp)
    train(recipe({"theirs": {}}), tmp_path / "run", "scenario.classes=3", progress=(progress := Recorder()))
    assert "Steps run without a CUDA graph: 'theirs' lacks `capturable = True`." in progress.notes


@pytest.mark.parametrize("plugin", [Promises, Selects])
def test_built_in_and_safe_plugins_are_replayed(recipe, install, tmp_path, graphs_stop_the_run, plugin):
    install(theirs=plugin)
    with pytest.raises(Stopped):
        train(recipe({"lucir": {}, "theirs": {}}), tmp_path / "run")
