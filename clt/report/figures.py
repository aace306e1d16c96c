"""A comparison's pictures: curves across groups, and each group's own."""

import io
import re
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from matplotlib import colormaps, rc_context
from matplotlib.axes import Axes
from matplotlib.colors import PowerNorm
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from clt.evaluation.metrics import Metrics
from clt.report.comparison import Group, Run
from clt.report.styles import Style, method_styles, plain, variant
from clt.store.files import write_output
from clt.ui.console import printable

MARK = "Drawn by clt"
STYLE: dict[Any, Any] = {
    "text.parse_math": False,
    "font.size": 9,
    "pdf.fonttype": 42,
    "svg.fonttype": "none",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
}
PANEL = (4.2, 3.1)
LONGEST_LABEL, LEGEND_ROWS = 38, 20
MOST_NAMED_CLASSES, MOST_NUMBERED_TASKS, MOST_MARKERS, MOST_CELLS = 30, 11, 26, 200


class Picture(NamedTuple):
    name: str
    title: str
    figure: Figure


@contextmanager
def styled() -> Iterator[None]:
    with rc_context(STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # a browser has its own fonts
        yield


def save_figure(figure: Figure, path: Path, dpi: int) -> None:
    content, kind = io.BytesIO(), path.suffix[1:].lower()
    figure.savefig(content, format=kind, dpi=dpi, metadata={"Creator": MARK})
    write_output(path, content.getvalue(), MARK.encode())


def save_figures(groups: Sequence[Group], folder: Path, suffix: str) -> int:
    count = 0
    with styled():
        styles = method_styles(group.name for group in groups)
        sets = {"": across_groups(groups, styles)}
        for position, group in enumerate(groups, start=1):
            slug = re.sub(r"\W+", "-", group.name).strip("-")[:LONGEST_LABEL]
            sets[f"{position:02d}-{slug}-"] = of_group(group, styles[group.name])
        for prefix, pictures in sets.items():
            for picture in pictures:
                save_figure(picture.figure, folder / f"{prefix}{picture.name}.{suffix}", dpi=300)
                count += 1
    return count


def across_groups(groups: Sequence[Group], styles: Mapping[str, Style]) -> Iterator[Picture]:
    if not any(map(_shown, groups)):
        return
    for name, title, keys in (
        ("accuracy", "Accuracy after each task", {"accuracy": "Accuracy (%)"}),
        ("old-and-new", "Old against new classes", {"old": "Old classes (%)", "new": "New classes (%)"}),
    ):
        tasks = (task for group in groups for run in _shown(group) for task in run.metrics["tasks"][1:])
        if "new" in keys and all(task["new"] is None for task in tasks):
            continue
        labels = [group.label + " (unfinished)" * (not group.finished) for group in groups if _shown(group)]
        figure, panels = _with_room_for(labels, len(keys))
        for axes, (key, label) in zip(panels, keys.items(), strict=True):
            lines = [
                _curve(axes, _shown(group), lambda task, key=key: task[key], styles[group.name])  # type: ignore[misc]
                for group in groups
                if _shown(group)
            ]
            axes.set_ylabel(label)
        _legend(figure, lines, labels)
        yield Picture(name, title, figure)


def of_group(group: Group, style: Style) -> Iterator[Picture]:
    if not (runs := _shown(group)):
        return
    last = runs[0].metrics["tasks"][-1]
    predictors: dict[str, Callable[[Metrics], Any]] = {
        name: lambda task, name=name: task["branches"].get(name, {}).get("accuracy")  # type: ignore[misc]
        for name in last["branches"]
    }
    if "head" in last:
        predictors["head alone"] = lambda task: task["head"]["accuracy"]
    if len(predictors) > 1:
        figure, (axes,) = _with_room_for(list(predictors))
        _legend(
            figure,
            [_curve(axes, runs, each, variant(style, at)) for at, each in enumerate(predictors.values())],
            list(predictors),
        )
        axes.set_ylabel("Accuracy (%)")
        yield Picture("branches", "Each branch", figure)
    yield Picture("matrix", "Accuracy on each task's test images", _matrix(runs))
    if confusion := _confusion(runs):
        yield Picture("confusion", "Confusion after the last task", confusion)
    if losses := _losses(runs[0]):
        yield Picture("losses", f"Losses, seed {runs[0].settings.get('seed')}", losses)


def _shown(group: Group) -> list[Run]:
    """The finished runs, or else the one that has come furthest."""
    furthest = max(group.runs, key=lambda run: len(run.metrics["tasks"]))
    return group.finished or ([furthest] if furthest.metrics["tasks"] else [])


def _label(text: str) -> str:
    text = printable(text).replace("\n", " ")
    return (
        text
        if len(text) <= LONGEST_LABEL
        else f"{text[: LONGEST_LABEL // 2 - 1]}…{text[-LONGEST_LABEL // 2 :]}"
    )


def _with_room_for(labels: list[str], panels: int = 1) -> tuple[Figure, list[Axes]]:
    columns = -(-len(labels) // LEGEND_ROWS)
    width = PANEL[0] * panels + columns * (0.7 + 0.075 * max(len(_label(label)) for label in labels))
    figure = Figure((width, max(PANEL[1], 0.3 + 0.2 * -(-len(labels) // columns))), layout="constrained")
    return figure, list(figure.subplots(1, panels, squeeze=False, sharey=True)[0])


def _legend(figure: Figure, lines: list[Any], labels: list[str]) -> None:
    columns = -(-len(labels) // LEGEND_ROWS)
    figure.legend(
        lines, list(map(_label, labels)), loc="outside right center", ncols=columns, handlelength=3.2
    )


def _curve(axes: Axes, runs: list[Run], value: Callable[[Metrics], Any], style: Style) -> Any:
    """The mean over runs, in a band of one standard deviation."""
    tasks = runs[0].metrics["tasks"]
    places, label = [task["classes"] for task in tasks], "Classes learned"
    if len(set(places)) < len(places):
        places, label = list(range(len(tasks))), "After task"
    values = np.array([[value(task) for task in run.metrics["tasks"]] for run in runs], dtype=float)
    mean, every = values.mean(axis=0), -(-len(places) // MOST_NUMBERED_TASKS)
    (line,) = axes.plot(places, mean, markevery=every, markersize=5.5, linewidth=1.3, **style)
    if len(runs) > 1:
        deviation = values.std(axis=0, ddof=1)
        axes.fill_between(
            places, mean - deviation, mean + deviation, color=style["color"], alpha=0.1, linewidth=0
        )
    axes.set_xlabel(label)
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_locator(MaxNLocator("auto", integer=True, steps=[1, 2, 5, 10], min_n_ticks=1))
    if every == 1 and len(set(np.diff(places))) == 1:
        axes.set_xticks(places)
    axes.grid(axis="y", alpha=0.25)
    return line


def _heat_map(values: np.ndarray, label: str, side: float = 3.4, **options: Any) -> tuple[Figure, Axes]:
    figure = Figure((side + 0.9, side), layout="compressed")
    axes = figure.subplots()
    figure.colorbar(
        axes.imshow(values, cmap=colormaps["Blues"], interpolation="nearest", **options), label=label
    )
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_locator(
            MaxNLocator(6 if len(values) > MOST_NUMBERED_TASKS else len(values), integer=True, min_n_ticks=1)
        )
    return figure, axes


def _matrix(runs: list[Run]) -> Figure:
    count = len(runs[0].metrics["tasks"])
    padded = [[row + [None] * (count - len(row)) for row in run.metrics["accuracy_matrix"]] for run in runs]
    matrix = np.array(padded, dtype=float).mean(axis=0)
    figure, axes = _heat_map(matrix, "Accuracy (%)", vmin=0, vmax=100)
    axes.set(xlabel="Test images of task", ylabel="After task")
    for row, column in np.argwhere(np.isfinite(matrix)).tolist() if count <= MOST_NUMBERED_TASKS else ():
        colour = "white" if matrix[row, column] > 55 else "black"
        axes.text(
            column, row, f"{matrix[row, column]:.0f}", ha="center", va="center", color=colour, fontsize=7.5
        )
    return figure


def _confusion(runs: list[Run]) -> Figure | None:
    """Many classes are pooled into blocks, since single cells would be smaller than a pixel."""
    manifest = runs[0].manifest
    assert manifest
    names = manifest.classes
    block = -(-len(names) // MOST_CELLS)
    counts = np.zeros((side := -(-len(names) // block), side))
    for run in (run for run in runs if run.manifest and run.manifest.classes == names):
        true, predicted, count = (
            np.array(run.folder.record(manifest.task).confusion(), dtype=int).reshape(-1, 3).T
        )
        np.add.at(counts, (true // block, predicted // block), count)
    if not counts.any():
        return None
    shares, is_named = (
        100 * counts / counts.sum(axis=1, keepdims=True).clip(min=1),
        len(names) <= MOST_NAMED_CLASSES,
    )
    extent = (-0.5, side * block - 0.5, side * block - 0.5, -0.5)
    label = "Share of the row's images (%)"
    figure, axes = _heat_map(
        shares, label, 4.4 if len(names) > 10 else 3.4, norm=PowerNorm(0.4, 0, 100), extent=extent
    )
    pooled = f", in blocks of {block}" * (block > 1)
    axes.set(xlabel=f"Predicted class{pooled}", ylabel="True class")
    if is_named:
        short = [_label(name)[:20] for name in names]
        axes.set_xticks(range(len(names)), short, rotation=90, fontsize=7)
        axes.set_yticks(range(len(names)), short, fontsize=7)
    return figure


def _losses(run: Run) -> Figure | None:
    """Every epoch in the order of training. A term's line breaks where a phase ends."""
    terms: dict[str, list[tuple[float, float]]] = {}
    starts, position = [], 0
    for task in range(len(run.metrics["tasks"])):
        starts.append(position)
        for epoch in run.folder.record(task).history():
            position += 1
            for name, value in epoch["losses"].items():
                gap = [(position, np.nan)] * (epoch["epoch"] == 0)
                terms.setdefault(name, []).extend([*gap, (position, value)])
    if not terms:
        return None
    figure, (axes,) = _with_room_for(list(terms))
    for start in starts[1:] if len(starts) <= MOST_MARKERS else ():
        axes.axvline(start + 0.5, color="0.88", linewidth=0.8)
    dots = "." if position < 4 * len(starts) else None
    lines = [
        axes.plot(*np.transpose(each), linewidth=1.1, marker=dots, **plain(at))[0]
        for at, each in enumerate(terms.values())
    ]
    axes.set(xlabel="Epochs, over all tasks", ylabel="Loss")
    axes.xaxis.set_major_locator(MaxNLocator(6, integer=True))
    _legend(figure, lines, list(terms))
    return figure
