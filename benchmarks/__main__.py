"""Runs clt and its rivals side by side, and prints a Markdown table."""

import tempfile
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated

import torch
import typer

from benchmarks import ceilings, growth, kept, on_gpu, parts, races, record, scaling
from benchmarks.bench import Bench, Row
from benchmarks.bursts import bursts
from benchmarks.commands import commands
from benchmarks.photos import phone_photos, three_deliveries
from benchmarks.small_vit import small_vit
from benchmarks.time_to_accuracy import time_to_accuracy
from clt.errors import unknown
from clt.runtime import process

ON_CPU = [races.mini, races.resnet32, races.resnet18, races.avx512, races.avx2, races.papers]
ON_CPU += [
    races.online,
    time_to_accuracy,
    ceilings.ceilings,
    parts.jpeg,
    parts.inference,
    parts.startup,
    growth.many_tasks,
    growth.many_files,
    record.many_images,
    phone_photos,
    three_deliveries,
    bursts,
    kept.against_script,
    kept.script_race,
    kept.trust,
    kept.many_classes,
    kept.many_deliveries,
    commands,
    small_vit,
    scaling.two_ranks,
    scaling.busy_core,
    scaling.many_runs,
]
ON_GPU = [on_gpu.gpu_cifar, on_gpu.gpu_photos]


def main(
    cifar: Annotated[Path, typer.Option(exists=True, help="CIFAR-100, in any form that clt reads.")],
    photos: Annotated[
        Path | None, typer.Option(exists=True, help="A folder of ImageNet-sized JPEGs.")
    ] = None,
    photo_set: Annotated[
        Path | None, typer.Option(exists=True, help="JPEGs in class folders, under train/ and test/.")
    ] = None,
    keep: Annotated[Path | None, typer.Option(help="Keep the runs in this new folder.")] = None,
    names: Annotated[
        list[str] | None, typer.Argument(help="By default, all that this machine can run.")
    ] = None,
) -> None:
    """Run it on a quiet machine."""
    process.own()
    known = {benchmark.__name__: benchmark for benchmark in ON_CPU + ON_GPU}
    for name in set(names or ()) - known.keys():
        raise typer.BadParameter(unknown("benchmark", name, known))
    chosen = [known[name] for name in names] if names else ON_CPU + ON_GPU * torch.cuda.is_available()
    if lacking := [
        each.__name__ for each in chosen if each in races.WITH_AVALANCHE and not find_spec("avalanche")
    ]:
        raise typer.BadParameter(
            f"Avalanche is a rival in {', '.join(lacking)}. Install it with: pip install '.[benchmarks]'"
        )
    _print_row(Row("Work", "clt", "Against", "Result", "Target"))
    _print_row(Row(*["---"] * len(Row._fields)))
    with tempfile.TemporaryDirectory() as scratch:
        bench = Bench(cifar.resolve(), photos, (keep or Path(scratch)).resolve(), photo_set)
        for benchmark in chosen:
            for row in benchmark(bench):
                _print_row(row)


def _print_row(row: Row) -> None:
    print(f"| {' | '.join(row)} |", flush=True)


if __name__ == "__main__":
    typer.run(main)
