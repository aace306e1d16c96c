"""Several ranks against one, a run on a busy machine, and a report on many runs."""

import shutil
import subprocess
import sys
from collections.abc import Iterator
from dataclasses import replace
from statistics import geometric_mean, median

from benchmarks.bench import Bench, Row
from benchmarks.processes import Work, run_clt, run_process


def two_ranks(bench: Bench) -> Iterator[Row]:
    share = bench.cifar_share(classes=4, train=128, test=5)
    settings = "model.backbone=resnet18_cifar", "scenario.first=4", "train.epochs=7", "device=cpu"
    work = Work("mini", (*share, *settings), {"OMP_NUM_THREADS": "1"})
    one, two = (bench.clt(replace(work, devices=count)).rate(0) for count in (1, 2))
    title = "ResNet-18, batch 128, ranks of one thread"
    yield Row(title, f"two: {two:.0f} images/s", f"one: {one:.0f}", f"{two / one:.2f}x", "1.7x")


def busy_core(bench: Bench) -> Iterator[Row]:
    """The rival is clt itself, with threads that spin for as long as torch's do by default."""
    share = bench.cifar_share(classes=2, train=64, test=2)
    work = Work("mini", (*share, "scenario.first=2", "train.epochs=8", "device=cpu"))

    def race(title: str, pairs: int) -> Row:
        sides = work, replace(work, environment={"GOMP_SPINCOUNT": "300000"})
        rates = [[bench.clt(side).rate(0) for side in sides] for _ in range(pairs)]
        ours, spinning = map(geometric_mean, zip(*rates, strict=True))
        return Row(title, f"{ours:.0f} images/s", f"spinning: {spinning:.0f}", f"{ours / spinning:.2f}x", "")

    yield race("ResNet-32 on a quiet machine", pairs=10)
    # Linux shares the cores out among terminals, so the other process is started as from a second one.
    with subprocess.Popen([sys.executable, "-c", "while True: pass"], start_new_session=True) as other:
        try:
            yield race("The same beside a process that keeps one core busy", pairs=1)
        finally:
            other.kill()


def many_runs(bench: Bench) -> Iterator[Row]:
    """Copies of one run of 100 classes in eleven tasks, relabelled as 20 settings with 5 seeds each."""
    share = bench.cifar_share(classes=100, train=2, test=1)
    work = Work("mini_bimeco", (*share, "scenario.increment=5", "model.backbone=resnet8", "train.epochs=1"))
    run_clt(work, run := bench.new_folder())
    root, recipe = bench.new_folder(), (run / "recipe.yaml").read_text()
    for index in range(100):
        copy = shutil.copytree(run, root / str(index), ignore=shutil.ignore_patterns("*.safetensors"))
        changed = recipe.replace("seed: 0", f"seed: {index % 5}").replace(
            "lr: 0.1", f"lr: {1 + index // 5}.0"
        )
        (copy / "recipe.yaml").write_text(changed)
    seconds = median(run_process(["clt", "report", str(root)])[0] for _ in range(3))
    yield Row("clt report on 100 runs", f"{seconds:.2f} s", "", "", "2 s")
