import copy
import gc
import os
import sys
from functools import cache
from importlib.metadata import EntryPoint
from types import ModuleType, SimpleNamespace

import pytest
import timm
import torch
from helpers import METHODS, SIDE, tiny_vit, write_folders, write_recipe
from hypothesis import settings
from safetensors.torch import save_file

from clt.cli.app import main
from clt.evaluation.inference import Pass
from clt.method import discovery
from clt.recipe import registry
from clt.training.update import Update

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=50, database=None)
settings.load_profile("seeded")

# Tests run side by side, and a resumed process must have the thread count of the first.
os.environ["OMP_NUM_THREADS"] = "1"
torch.set_num_threads(1)
# The tests write tens of thousands of files, and none has to outlast a power cut.
os.fsync = lambda _: None
# Thousands of tiny runs would each read every package's entry points, and collect among torch's objects.
registry.entry_points = cache(registry.entry_points)
gc.set_threshold(50_000)


@pytest.fixture(autouse=True)
def own_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="session")
def data(tmp_path_factory):
    return write_folders(tmp_path_factory.mktemp("data"), "abcdefg")


@pytest.fixture
def recipe(tmp_path, data):
    """Writes a three-task recipe for a method's name or a mapping of plugins."""

    def write(method="lucir", root=data, name="recipe", **changes):
        chosen = METHODS[method] if isinstance(method, str) else method
        return write_recipe(tmp_path / f"{name}.yaml", root, chosen, **changes)

    return write


@pytest.fixture
def clt(monkeypatch, capsys):
    """Runs a command in this process, and checks its exit code."""

    def run(*arguments, code=0):
        monkeypatch.setattr(sys, "argv", ["clt", *map(str, arguments)])
        with pytest.raises(SystemExit) as exit_:
            main()
        out, err = capsys.readouterr()
        assert (exit_.value.code or 0) == code, err
        return SimpleNamespace(out=out, err=err)

    return run


@pytest.fixture
def install(monkeypatch):
    """Makes plugin classes findable by name, as if a package had declared them."""

    def add(**classes):
        module = ModuleType("third_party")
        vars(module).update({name: plugin for name, plugin in classes.items() if plugin})
        monkeypatch.setitem(sys.modules, module.__name__, module)
        entries = {name: EntryPoint(name, f"third_party:{name}", "clt.plugins") for name in classes}
        entries |= discovery.installed_plugins()
        monkeypatch.setattr(discovery, "installed_plugins", lambda: entries)

    return add


@pytest.fixture
def steps(monkeypatch):
    """Records each step: the model before it, the teacher, the batches and the losses."""
    recorded, real = [], Update.__call__

    def record(update, batches):
        before = copy.deepcopy(update.learner)
        values = real(update, batches).tolist()
        facts = {
            "task": update.task.index,
            "phase": update.phase.name,
            "teacher": update.teacher,
            "batches": batches,
        }
        recorded.append(
            SimpleNamespace(learner=before, losses=dict(zip(update.names, values, strict=True)), **facts)
        )
        return torch.tensor(values)

    monkeypatch.setattr(Update, "__call__", record)
    return recorded


@pytest.fixture(scope="session")
def weights(tmp_path_factory):
    torch.manual_seed(0)
    folder = tmp_path_factory.mktemp("weights")
    save_file(timm.create_model("test_convnext").state_dict(), folder / "model.safetensors")
    return folder


@pytest.fixture(scope="session")
def on_vit(tmp_path_factory):
    save_file(tiny_vit().state_dict(), (folder := tmp_path_factory.mktemp("vit")) / "model.safetensors")
    model = {"backbone": "test_vit", "pretrained": True, "weights": str(folder)}
    return {"model": model, "data.image_size": SIDE, "precision": "float32", "train.lr": 0.01}


@pytest.fixture
def tiny(weights):
    """The options that give the `photos` recipe a small backbone."""
    changes = (
        f"model={{backbone: test_convnext, weights: {weights}}}",
        "data.image_size=72",
        "plugins.ranpac.features=50",
    )
    return [word for change in changes for word in ("--set", change)]


@pytest.fixture
def seen(monkeypatch):
    """The number of images in each piece of a pass that a backbone makes."""

    def counted(self, rows):
        counts.append(len(rows))
        return real(self, rows)

    counts, real = [], Pass.compute
    monkeypatch.setattr(Pass, "compute", counted)
    return counts
