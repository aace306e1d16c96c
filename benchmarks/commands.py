"""Every command as a whole process, on a small input and on a large one."""

import shutil
from collections.abc import Iterator
from pathlib import Path

from benchmarks.bench import Bench, Row
from benchmarks.processes import run_process

Commands = dict[str, list[object]]
SMALL_MODEL = "model.backbone=resnet8", "train.epochs=1", "device=cpu"


def commands(bench: Bench) -> Iterator[Row]:
    """Small is 4 classes of 30 images, or 40 photos. Large is CIFAR-100 in 50 tasks, or 2,000 photos."""
    small = _recipes(bench, bench.cifar_folders(4, 30, 5), 4) | _photos(bench, 40)
    large = _recipes(bench, bench.cifar, 100) | _photos(bench, 2000)
    for title in small:
        yield Row(title, f"small: {_timed(small[title])}", f"large: {_timed(large[title])}", "", "")
    for name in ("recipes", "plugins"):
        yield Row(name, _timed([name]), "", "", "")


def _timed(command: list[object]) -> str:
    seconds, peak, _ = run_process(["clt", *map(str, command)])
    return f"{seconds:.1f} s, {peak:,.0f} MB"


def _recipes(bench: Bench, data: Path, classes: int) -> Commands:
    run, out = bench.new_folder(), bench.new_folder()
    settings = *SMALL_MODEL, f"scenario={{classes: {classes - 2}, first: 2, increment: 2}}"
    start = ["run", "mini", "--data", data, *(word for each in settings for word in ("--set", each))]
    return {
        "run --dry-run": [*start, "--dry-run"],
        "run": [*start, "--out", run],
        "resume --classes": ["resume", run, "--classes", classes],
        "eval": ["eval", run],
        "analyze mmd": ["analyze", "mmd", run],
        "analyze noise": ["analyze", "noise", run],
        "report": ["report", run],
        "report, with every column": ["report", run, "--json", "--columns", "flops"],
        "report --html": ["report", run, "--html", out / "page.html"],
    }


def _photos(bench: Bench, count: int) -> Commands:
    """Two deliveries, each of half of the photos."""
    photos, run, out = bench.photo_set("train"), bench.new_folder(), bench.new_folder()
    chosen = photos[:: max(1, len(photos) // count)][:count]
    for index, (file, name) in enumerate(chosen):
        (folder := out / str(index % 2) / name).mkdir(parents=True, exist_ok=True)
        shutil.copy(file, folder / f"{index}.jpg")
    first, last = chosen[0][1], chosen[-1][1]
    return {
        "learn": ["learn", run, out / "0"],
        "learn --dry-run": ["learn", run, out / "1", "--dry-run"],
        "learn, again": ["learn", run, out / "1"],
        "predict": ["predict", run, out / "0"],
        "info": ["info", run],
        "audit": ["audit", run],
        "rename": ["rename", run, first, "renamed"],
        "rename --merge": ["rename", run, "renamed", last, "--merge"],
        "undo": ["undo", run],
        "forget": ["forget", run, "--class", last, "--yes"],
        "export to safetensors": ["export", run, out / "model.safetensors"],
        "export to ONNX": ["export", run, out / "model.onnx"],
    }
