"""`clt analyze`."""

import json
from enum import StrEnum
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated

import typer

from clt.cli.options import AsJson, BranchName, DataDir, Device, FinishedTask, PluginFiles, Run
from clt.errors import UserError, unknown
from clt.runtime.imports import lasting

NOISE_LEVELS = [0, 0.05, 0.1, 0.2, 0.3, 0.5]
PICTURE_SUFFIXES = (".png", ".pdf", ".svg")


class Analysis(StrEnum):
    MMD = "mmd"
    TSNE = "tsne"
    NOISE = "noise"


def analyze(
    analysis: Annotated[
        Analysis, typer.Argument(help="Gaps of the memory, its t-SNE, or accuracy under noise.")
    ],
    run: Run = None,
    branch: BranchName = None,
    task: FinishedTask = None,
    plot: Annotated[Path | None, typer.Option(metavar="FILE", help="Draw it, as PNG, PDF or SVG.")] = None,
    name: Annotated[
        str | None, typer.Option("--class", metavar="NAME", help="For tsne. By default, the first learned.")
    ] = None,
    levels: Annotated[
        list[float] | None, typer.Option("--level", metavar="X", min=0, help="For noise. Repeatable.")
    ] = None,
    data: DataDir = None,
    device: Device = "auto",
    plugin_files: PluginFiles = None,
    as_json: AsJson = False,
) -> None:
    """Compute one of the papers' diagnostics for a stored run."""
    if plot and plot.suffix.lower() not in PICTURE_SUFFIXES:
        raise UserError(unknown("picture format", plot.suffix, PICTURE_SUFFIXES))
    if analysis is Analysis.TSNE and not find_spec("sklearn"):
        raise UserError("t-SNE needs scikit-learn: pip install scikit-learn")

    with lasting():
        from clt.analysis import domains, noise, pictures
        from clt.report.figures import save_figure
        from clt.report.tables import print_table
        from clt.ui.progress import shown_progress
        from clt.workflows.stored import open_stored

    with shown_progress() as progress:
        stored = open_stored(run, branch, task, device, data, plugin_files or [], progress)
        match analysis:
            case Analysis.MMD:
                result, draw = domains.domain_gaps(stored), pictures.draw_gaps
                headers = ["Domains", "MMD"]
                rows = [[pair, f"{gap:.3f}"] for pair, gap in result["mmd"].items()]
            case Analysis.TSNE:
                result, draw = domains.embeddings(stored, name), pictures.draw_embeddings
                headers = ["Task", "MMD, test vs memory"]
                rows = [[panel["task"], f"{panel['mmd']:.3f}"] for panel in result["tasks"]]
            case Analysis.NOISE:
                result, draw = noise.accuracy_under_noise(stored, levels or NOISE_LEVELS), pictures.draw_noise
                headers = ["Noise", "Training accuracy", "Deviation"]
                rows = [[f"{row['level']:g}", row["accuracy"], row["deviation"]] for row in result["noise"]]
    if as_json:
        print(json.dumps(result))
    else:
        print_table(headers, rows)
    if plot:
        save_figure(draw(result), plot, dpi=200)
