"""What grows, and what must not, with the number of tasks and of files."""

from collections.abc import Iterator
from itertools import pairwise
from statistics import median

from benchmarks.bench import Bench, Row
from benchmarks.processes import Work, run_clt


def many_tasks(bench: Bench) -> Iterator[Row]:
    share = bench.cifar_share(classes=100, train=25, test=1)
    work = Work("mini", (*share, "scenario={first: 1, increment: 1}", "train.epochs=2", "device=cpu"))
    outcome = run_clt(work, out := bench.new_folder())
    folders = sorted(out.glob("task-*"))
    seconds = [
        0.0,
        *(b - a for a, b in pairwise((each / "manifest.json").stat().st_mtime for each in folders)),
    ]
    for epoch in outcome.history:
        seconds[epoch["task"]] -= epoch["seconds"]
    sizes = [sum(file.stat().st_size for file in folder.iterdir()) / 1e6 for folder in folders]
    for title, values, unit in (("seconds outside training", seconds, "s"), ("disk", sizes, "MB")):
        early, late = median(values[1:11]), median(values[-10:])
        first, last = f"tasks 90-99: {late:.2f} {unit}", f"tasks 1-10: {early:.2f} {unit}"
        yield Row(f"100 tasks, {title} for each", first, last, f"{late / early:.2f}x", "flat")


def many_files(bench: Bench) -> Iterator[Row]:
    """A very small network, so that the data is what counts."""
    settings = "model.backbone=mobilenetv3_small_050", "train={epochs: 1, lr: 0.01}", "device=cpu"
    peaks = []
    for per_class in (1000, 10_000):
        root = bench.photo_folders(classes=10, train=per_class, test=50)
        work = Work("lucir_imagenet1k_s100", (f"data.root={root}", "scenario.first=10", *settings))
        peaks.append(bench.clt(work).peak_mb)
    few, many = f"10,000 files: {peaks[0]:,.0f} MB", f"100,000 files: {peaks[1]:,.0f} MB"
    yield Row("Peak memory, 224 pixels", many, few, f"{peaks[1] / peaks[0]:.2f}x", "under 4 GB")
