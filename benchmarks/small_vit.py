"""The methods for a pretrained ViT, on a protocol that one core can train in minutes."""

from collections.abc import Iterator

from benchmarks.bench import Bench, Row
from benchmarks.processes import Work

SMALL = (
    "model.backbone=vit_small_patch16_224.augreg_in21k",
    "data.image_size=96",
    "scenario={classes: 20, increment: 5}",
    "train={epochs: 5, batch_size: 16, first_task.epochs: 5}",
    "device=cpu",
)
METHODS = (
    "simplecil",
    "dualprompt",
    "aper",
    "ssiat",
    "l2p",
    "coda_prompt",
    "slca",
    "ease",
    "ranpac",
    "fecam",
)
BOUNDS = ("finetune", "joint")


def work(name: str, data: str) -> Work:
    """A bound trains the whole backbone, at the rate that suits a pretrained one under AdamW."""
    if name in METHODS:
        return Work(f"vit_{name}_cifar100", (*SMALL, data))
    bound = f"plugins={{simplecil: null, {name}: {{}}}}", "train={optimizer: adamw, lr: 1e-4}"
    return Work("vit_simplecil_cifar100", (*SMALL, data, *bound))


def small_vit(bench: Bench) -> Iterator[Row]:
    """Twenty CIFAR-100 classes in four tasks, with 50 training and 25 test images of each."""
    data = f"data={{root: {bench.cifar_folders(20, 50, 25)}, download: null}}"
    for name in (*METHODS, *BOUNDS):
        yield Row(name, str(bench.clt(work(name, data))), "", "", "")
