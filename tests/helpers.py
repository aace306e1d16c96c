import io
import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import timm
import torch
import yaml
from PIL import Image
from safetensors.torch import load_file

from clt.data.decoding import Viewer
from clt.recipe.loading import load_recipe
from clt.recipe.tree import merge
from clt.testing import write_colours as write_folders
from clt.ui.progress import Progress
from clt.workflows.runs import start

__all__ = ["write_folders"]

BRANCHES = {"long": {"mda.margin": 1.0, "mda.mix": False}, "short": {"mda.margin": 0.0, "mda.mix": True}}
METHODS = {
    "replay": {"replay": {}},
    "er_ace": {"er_ace": {}},
    "lucir": {"lucir": {}},
    "bimeco": {"lucir": {}, "bimeco": {}},
    "lst": {"vitil": {"finetune_epochs": 2}, "mda": {}, "longshortterm": BRANCHES},
    "stacked": {"vitil": {"finetune_epochs": 2}, "bimeco": {}, "mda": {}, "longshortterm": BRANCHES},
}
EVERY_METHOD = {
    **{name: METHODS[name] for name in ("replay", "er_ace", "lucir", "bimeco", "lst")},
    **{
        name: {name: {}}
        for name in (
            "finetune",
            "joint",
            "icarl",
            "wa",
            "der",
            "ewc",
            "derpp",
            "dualnet",
            "simplecil",
            "foster",
            "memo",
        )
    },
    **{name: {"lucir": {}, name: {}} for name in ("cwd", "aanet", "tpcil", "dde")},
    "lwf": {"lwf": {}, "random": {}},
    "bic": {"bic": {"correction_epochs": 3}, "entropy": {}},
    "podnet": {"podnet": {"finetune_epochs": 2, "proxies": 3}, "distance": {}},
    "mnemonics": {"lucir": {}, "mnemonics": {"steps": 2}, "herding": {}},
    "ranpac": {"ranpac": {"features": 100}, "patch_mean": {}},
    "stages": {"stages": {}, "ranpac": {"features": 100}},
    "pieces": {
        "lucir": {},
        "nearest_mean": {},
        "balanced_finetune": {"epochs": 2},
        "strong_augment": {},
        "mixing": {},
    },
}
ON_A_VIT = {
    **{name: {name: {}} for name in ("l2p", "dualprompt", "coda_prompt", "ease", "fecam", "fetril")},
    "slca": {"slca": {"draws": 20}},
    "ssiat": {"ssiat": {"draws": 20}},
    "aper": {"simplecil": {}, "adapter": {"join_frozen": True}},
    "bimeco on lora": {"lucir": {}, "bimeco": {}, "lora": {}},
    "lst on adapters": METHODS["lst"] | {"adapter": {}},
}
SIDE = 32
COMMANDS_IN_TURN = """
import sys
from clt.cli.app import app
for command in sys.argv[1:]:
    app(command.split("|"), standalone_mode=False)
"""


def tiny_vit():
    torch.manual_seed(0)
    return timm.create_model("test_vit", num_classes=0, img_size=SIDE).eval()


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


def train(recipe, out, *assignments, progress=None, base=None):
    start(load_recipe(str(recipe), assignments), Path(out), progress or Progress(), base)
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


def write_shard(path, first_shade, names=None, **labels):
    def png(shade):
        Image.new("L", (8, 8), shade).save(content := io.BytesIO(), "PNG")
        return {"bytes": content.getvalue(), "path": ""}

    count = len(next(iter(labels.values())))
    table = pa.table({"img": [png(first_shade + row) for row in range(count)], **labels})
    features = {column: {"names": each} for column, each in (names or {}).items()}
    path.parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(
        table.replace_schema_metadata({"huggingface": json.dumps({"info": {"features": features}})}), path
    )


def started(*arguments, **options):
    """A `clt` process whose stderr can be read line by line."""
    command = [sys.executable, "-m", "clt", *map(str, arguments)]
    return subprocess.Popen(command, stderr=subprocess.PIPE, stdout=subprocess.DEVNULL, text=True, **options)


def wait_for(process, words):
    lines = []
    for line in process.stderr:
        lines.append(line)
        if words in line:
            return
    raise AssertionError("".join(lines))


def photos(name, counts, seed=0, suffix="png", size=(40, 30)):
    """Class folders with no split. A class's colour comes from its name."""
    rng = np.random.default_rng(seed)
    for label, count in counts.items():
        colour = np.random.default_rng(list(label.encode())).uniform(20, 235, 3)
        Path(name, label).mkdir(parents=True)
        for index in range(count):
            pixels = (colour + rng.normal(0, 8, 3) + rng.normal(0, 10, (*size, 3))).clip(0, 255)
            Image.fromarray(pixels.astype(np.uint8)).save(Path(name, label, f"{index}.{suffix}"))
    return Path(name)


def contents(folder):
    return {
        path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file() and path.name != ".lock"
    }


def decode_view(image, size, draws=None):
    return Viewer(size)(image, draws)


def scene(seed, side=220):
    """Detail at every scale, as in a photo."""
    rng = np.random.default_rng(seed)
    layers = (Image.fromarray(rng.integers(256, size=(n, n, 3), dtype=np.uint8)) for n in (3, 6, 12, 40))
    pixels = np.mean([each.resize((side, side), Image.Resampling.BICUBIC) for each in layers], axis=0)
    return Image.fromarray(pixels.astype(np.uint8))
