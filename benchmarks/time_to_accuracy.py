"""Whole runs of another network and method, against the field's baselines on CIFAR-100 B50-S10."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from statistics import geometric_mean, mean
from typing import NamedTuple

from matplotlib.figure import Figure

from benchmarks.bench import Bench, Row
from benchmarks.processes import CORES, Outcome, Work, run_rival
from clt.method.method import Method
from clt.recipe.loading import load_recipe
from clt.report.figures import save_figure, styled
from clt.report.styles import COLOURS
from clt.workflows.plan import RunPlan, make_plan

BASELINES = {
    "lucir_resnet32_cifar100_s10": "LUCIR, ResNet-32",
    "lucir_cifar100_s10": "LUCIR, ResNet-18",
    "bimeco_cifar100_s10": "BiMeCo, twin ResNet-18",
}
TARGETS = {"fast_cifar100": "25x, at 70%", "best_cifar100": "4x, at 75%"}
STRETCH_EPOCHS = 3
PICTURE = "time-to-accuracy.png"


class Baseline(NamedTuple):
    label: str
    published: float
    clt_seconds: float
    plain_seconds: float | None


def time_to_accuracy(bench: Bench) -> Iterator[Row]:
    """The first baseline in the plain loop is the yardstick. `--keep` keeps the picture."""
    data = f"data.root={bench.cifar}", "device=cpu"
    stretch = *bench.cifar_share(classes=4, train=320), f"train.epochs={STRETCH_EPOCHS}"
    baselines = []
    for recipe, label in BASELINES.items():
        whole, short = _plan(Work(recipe, data)), _plan(work := Work(recipe, (*data, *stretch)))
        plain = None if "bimeco" in whole.recipe.plugins else run_rival("plain", 0, work)
        assert whole.recipe.published
        published = whole.recipe.published.average_incremental_accuracy
        seconds = _projected(whole, short, bench.clt(work))
        baselines.append(
            each := Baseline(label, published, seconds, _projected(whole, short, plain) if plain else None)
        )
        against = f"plain: {each.plain_seconds:,.0f} s" if plain else ""
        yield Row(f"{recipe}, projected", f"{seconds:,.0f} s", against, f"published: {published}%", "")
    runs, yardstick = {}, baselines[0].plain_seconds
    assert yardstick
    for recipe, target in TARGETS.items():
        runs[recipe] = run = bench.clt(Work(recipe, data))
        yield Row(recipe, str(run), f"{yardstick:,.0f} s", f"{yardstick / run.seconds:.1f}x", target)
    draw(baselines, runs, bench.scratch / PICTURE)


def _plan(work: Work) -> RunPlan:
    loaded = load_recipe(work.recipe, work.assignments)
    return make_plan(Method(loaded.recipe, loaded.places))


def _projected(whole: RunPlan, short: RunPlan, timed: Outcome) -> float:
    """The training alone, from a first and a later task without their first epochs."""
    per_image = [
        mean(each["seconds"] for each in timed.history if each["task"] == task and each["epoch"])
        * STRETCH_EPOCHS
        / short.images_to_train(task)
        for task in (0, 1)
    ]
    return sum(whole.images_to_train(task) * per_image[min(1, task)] for task in range(len(whole.tasks)))


def draw(baselines: list[Baseline], runs: dict[str, Outcome], path: Path) -> None:
    with styled():
        figure = Figure((6.4, 4), layout="constrained")
        axes = figure.subplots()
        above = partial(axes.annotate, xytext=(0, 8), textcoords="offset points", ha="center")
        points = [(run.seconds / 3600, run.accuracy) for run in runs.values()]
        label = "clt: a whole run, and its own accuracy"
        axes.plot(*zip(*points, strict=True), "D", color=COLOURS[0], label=label)
        for name, point in zip(runs, points, strict=True):
            above(name, point)
        for each in baselines:
            hours = [seconds / 3600 for seconds in (each.clt_seconds, each.plain_seconds) if seconds]
            axes.plot(hours, [each.published] * len(hours), color="0.75", linewidth=1)
            above(each.label, (geometric_mean(hours), each.published))
        for field, who, marker, colour in (
            ("clt_seconds", "clt", "o", 0),
            ("plain_seconds", "Plain loop", "s", 1),
        ):
            points = [
                (seconds / 3600, each.published) for each in baselines if (seconds := getattr(each, field))
            ]
            label = f"{who}: projected time, published accuracy"
            axes.plot(
                *zip(*points, strict=True),
                marker,
                color=COLOURS[colour],
                markerfacecolor="white",
                label=label,
            )
        axes.set(xscale="log", ylabel="Average incremental accuracy (%)")
        axes.set_xlabel(f"Hours on {CORES} CPU cores, for CIFAR-100 B50-S10")
        axes.xaxis.set_major_formatter("{x:g}")
        axes.margins(0.2, 0.14)
        axes.grid(alpha=0.25)
        figure.legend(loc="outside lower center")
        save_figure(figure, path, dpi=150)
