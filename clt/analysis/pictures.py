"""Draws each analysis's numbers."""

from typing import Any

import numpy as np
from matplotlib.figure import Figure

PANELS_PER_ROW = 6
MARKS: dict[str, dict[str, Any]] = {
    "train": {"color": "#D55E00", "s": 6, "alpha": 0.5},
    "test": {"color": "#0072B2", "s": 6, "alpha": 0.5},
    "memory": {"color": "#009E73", "s": 22, "marker": "^"},
}


def draw_gaps(result: dict[str, Any]) -> Figure:
    figure = Figure((4.5, 3), layout="constrained")
    axes = figure.subplots()
    axes.bar_label(axes.bar(list(result["mmd"]), list(result["mmd"].values()), color="#0072B2"), fmt="%.3f")
    axes.set(ylabel="MMD", title=f"Task 0's classes after task {result['task']}")
    axes.margins(y=0.12)
    return figure


def draw_embeddings(result: dict[str, Any]) -> Figure:
    panels = result["tasks"]
    rows, columns = -(-len(panels) // PANELS_PER_ROW), min(len(panels), PANELS_PER_ROW)
    figure = Figure((2.2 * columns + 1.2, 2.3 * rows + 0.4), layout="constrained")
    for place, panel in enumerate(panels, start=1):
        axes = figure.add_subplot(rows, columns, place, title=f"Task {panel['task']}", xticks=[], yticks=[])
        for domain, points in panel["points"].items():
            axes.scatter(*np.transpose(points), label=domain, linewidths=0, **MARKS[domain])
    figure.legend(*axes.get_legend_handles_labels(), loc="outside right center", frameon=False)
    figure.suptitle(result["class"], parse_math=False)
    return figure


def draw_noise(result: dict[str, Any]) -> Figure:
    figure = Figure((4.5, 3), layout="constrained")
    axes = figure.subplots()
    levels, accuracy, deviation = (
        [row[key] for row in result["noise"]] for key in ("level", "accuracy", "deviation")
    )
    axes.errorbar(levels, accuracy, deviation, marker="o", capsize=3, color="#0072B2")
    axes.set(
        xlabel="Noise, in each layer's standard deviations", ylabel="Training accuracy (%)", ylim=(0, 100)
    )
    return figure
