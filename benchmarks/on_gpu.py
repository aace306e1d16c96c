"""The rows that need a GPU."""

from collections.abc import Iterator

from benchmarks.bench import Bench, Row
from benchmarks.processes import CORES, Work, run_rival

PLAIN_EPOCHS = 3


def gpu_cifar(bench: Bench) -> Iterator[Row]:
    """clt's whole run, with an empty compiler cache. The plain loop's is projected from short tasks."""
    work = Work("lucir_cifar100_s10", (f"data.root={bench.cifar}",))
    ours = bench.clt(
        Work(work.recipe, work.assignments, {"TORCHINDUCTOR_CACHE_DIR": str(bench.new_folder())})
    )
    short = work.with_(f"train.epochs={PLAIN_EPOCHS}", "scenario={classes: 20, first: 10}")
    trials = [run_rival("plain", workers, short) for workers in (CORES // 2, CORES)]
    plain = max(trials, key=lambda trial: trial.rate(1))
    projected = sum(epoch["images"] / plain.rate(min(1, epoch["task"])) for epoch in ours.history)
    yield Row(
        "LUCIR, ResNet-18, CIFAR-100 B50-S10, 160 epochs",
        f"{ours}; {ours.rate(0):,.0f} and {ours.rate(1):,.0f} images/s in tasks 0 and 1",
        f"{plain.name}: {plain.rate(0):,.0f} and {plain.rate(1):,.0f} images/s, so {projected:,.0f} s",
        f"{projected / ours.seconds:.2f}x",
        "4x, and 240 s",
    )


def gpu_photos(bench: Bench) -> Iterator[Row]:
    root = bench.photo_folders(classes=2, train=10_240, test=10)
    settings = "scenario.first=2", "train.first_task.epochs=3", "memory.per_class=0"
    replay = "plugins={vitil: null, mda: null, longshortterm: null, replay: {}}"
    work = Work("lst_vit_imagenet1k", (f"data.root={root}", *settings, replay))
    ours, plain = bench.clt(work), run_rival("plain", CORES, work)
    yield Row(
        "ViT-tiny, 224 pixels, batch 512, from JPEGs",
        f"{ours.rate(0):,.0f} images/s",
        f"{plain.name}: {plain.rate(0):,.0f} images/s",
        f"{ours.rate(0) / plain.rate(0):.2f}x",
        "2x",
    )
