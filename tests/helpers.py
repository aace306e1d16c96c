import json
from pathlib import Path

import numpy as np
import pytest
import torch
import yaml
from PIL import Image
from safetensors.torch import load_file

from clt.engine.plan import make_plan
from clt.engine.sequence import Sequence
from clt.recipe.loading import load_recipe
from clt.recipe.tree import merge
from clt.report.progress import Progress
from clt.store.run_folder import RunFolder

BRANCHES = {"long": {"mda.margin": 1.0, "mda.mix": False}, "short": {"mda.margin": 0.0, "mda.mix": True}}
METHODS = {
    "replay": {"replay": {}},
    "lucir": {"lucir": {}},
    "bimeco": {"lucir": {}, "bimeco": {}},
    "lst": {"vitil": {"finetune_epochs": 2}, "mda": {}, "longshortterm": BRANCHES},
    "stacked": {"vitil": {"finetune_epochs": 2}, "bimeco": {}, "mda": {}, "longshortterm": BRANCHES},
}


def write_folders(root, classes, train=12, test=5, size=(16, 16), suffix="png", test_split="test"):
    """Each class is a colour under noise, so that a few steps can learn it."""
    rng = np.random.default_rng(0)
    for name in classes:
        colour = rng.uniform(30, 225, 3)
        for split, count in (("train", train), (test_split, test)):
            (root / split / name).mkdir(parents=True)
            for index in range(count):
                pixels = (colour + rng.normal(0, 25, (*size, 3))).clip(0, 255).astype(np.uint8)
                Image.fromarray(pixels).save(root / split / name / f"{index}.{suffix}")
    return root


def write_recipe(path, data, plugins, **changes):
    tree = {
        "device": "cpu",
        "data": {"root": str(data), "image_size": 16},
        "scenario": {"first": 3, "increment": 2},
        "model": {"backbone": "resnet8"},
        "train": {"epochs": 2, "batch_size": 16, "lr": 0.05},
        "memory": {"per_class": 3},
        "checkpoint": {"every_seconds": 0},
        "plugins": plugins,
    }
    path.write_text(yaml.safe_dump(merge(tree, changes), sort_keys=False))
    return path


class Stopped(Exception):
    pass


class Recorder(Progress):
    """Records epochs and notes, and stops the run after `stop_after` epochs."""

    def __init__(self, stop_after=None):
        self.stop_after, self.epochs, self.notes = stop_after, [], []

    def note(self, text):
        self.notes.append(text)

    def end_epoch(self, status):
        self.epochs.append((status.label, status.epoch))
        if len(self.epochs) == self.stop_after:
            raise Stopped


def plan_of(recipe, *assignments):
    loaded = load_recipe(str(recipe), assignments)
    return make_plan(loaded.recipe, loaded.places)


def train(recipe, out, *assignments, progress=None):
    plan, folder = plan_of(recipe, *assignments), RunFolder(out)
    with folder.locked():
        folder.write_recipe(plan.recipe)
        Sequence(plan, progress or Progress()).run(folder)
    return out


def train_in_pieces(recipe, out, pieces, *assignments):
    """Stops after each piece's number of epochs, then finishes. Returns every epoch that was trained."""
    recorders = [Recorder(epochs) for epochs in (*pieces, None)]
    for recorder in recorders[:-1]:
        with pytest.raises(Stopped):
            train(recipe, out, *assignments, progress=recorder)
    train(recipe, out, *assignments, progress=recorders[-1])
    return [epoch for recorder in recorders for epoch in recorder.epochs]


def tensors_of(run, pattern="*"):
    files = sorted(Path(run).glob(f"task-*/{pattern}.safetensors"))
    assert files
    return {
        f"{file.relative_to(run)}:{key}": tensor for file in files for key, tensor in load_file(file).items()
    }


def assert_same_tensors(first, second):
    torch.testing.assert_close(tensors_of(first), tensors_of(second), rtol=0, atol=0)
    assert metrics_of(first) == metrics_of(second)


def metrics_of(run):
    return json.loads((Path(run) / "metrics.json").read_text())


def history_of(run, task):
    return json.loads((Path(run) / f"task-{task:03d}" / "history.json").read_text())
