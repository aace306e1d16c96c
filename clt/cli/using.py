"""`clt learn`, `clt predict` and `clt export`."""

import json
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from clt.cli.options import (
    AsCsv,
    AsJson,
    Assignments,
    BranchName,
    Device,
    FinishedTask,
    NamedRun,
    PluginFiles,
)
from clt.errors import CltError, UserError
from clt.runtime.imports import lasting
from clt.ui.console import emit, say, under_torchrun

if TYPE_CHECKING:
    from clt.workflows.predictor import Prediction

UNCALIBRATED = (
    "Note: the probabilities are not calibrated, since most classes have no images to spare for that. "
    "In `clt learn` it takes a few photos of each class, and in a recipe it takes data.calibration."
)


def learn(
    run: Annotated[Path, typer.Argument(help="A run's folder, or a new one.")],
    data: Annotated[
        str, typer.Argument(help="A folder of class folders, parquet, or a CSV of paths and labels.")
    ],
    recipe: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="For a new run: `photos`, the default, or `photos_accurate`."),
    ] = None,
    assignments: Assignments = None,
    plugin_files: PluginFiles = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only say what it would learn.")] = False,
    as_json: AsJson = False,
) -> None:
    """Add the classes in DATA to a run, as one more task."""
    if under_torchrun():
        raise UserError("`clt learn` uses one device. Start it without torchrun.")

    with lasting():
        from clt.cli.summaries import print_delivery
        from clt.ui.progress import shown_progress
        from clt.workflows import learning

    with shown_progress() as progress:
        result = learning.learn(run, data, progress, recipe, assignments or [], plugin_files or [], dry_run)
    emit(json.dumps(result)) if as_json else print_delivery(result)
    say("Nothing was changed." if dry_run else f"Saved in {run.expanduser().resolve()}")


def predict(
    run: NamedRun,
    images: Annotated[list[Path], typer.Argument(help="Image files, and folders of them.")],
    top: Annotated[
        int, typer.Option(metavar="K", min=1, help="How many classes to give for each image.")
    ] = 3,
    branch: BranchName = None,
    task: FinishedTask = None,
    device: Device = "auto",
    plugin_files: PluginFiles = None,
    as_json: AsJson = False,
    as_csv: AsCsv = False,
) -> None:
    """Name the likeliest classes of images, with their probabilities."""
    if as_json and as_csv:
        raise UserError("Choose one of --json and --csv.")

    with lasting():
        import clt
        from clt.cli import predictions

        predictor, counts = clt.load(run, branch, task, device, plugin_files or []), Counter[bool]()
    if not predictor.is_calibrated:
        say(UNCALIBRATED)

    def readable() -> Iterator["Prediction"]:
        for prediction in predictor.stream(images, top):
            counts["error" in prediction] += 1
            if "error" in prediction:
                say(prediction["error"])
            else:
                yield prediction
        if not counts:
            raise UserError(f"There are no images in {', '.join(map(str, images))}.")

    write = predictions.as_json if as_json else predictions.as_csv if as_csv else predictions.as_tables
    write(readable(), min(top, len(predictor.classes)))
    if counts[True]:
        raise CltError(f"{counts[True]} of the {counts.total()} images could not be read.")


def export(
    run: NamedRun,
    file: Annotated[Path, typer.Argument(help="The file to write: NAME.onnx or NAME.safetensors.")],
    branch: BranchName = None,
    task: FinishedTask = None,
    plugin_files: PluginFiles = None,
    as_json: AsJson = False,
) -> None:
    """Write a run's model as one file, which works without clt."""
    with lasting():
        import clt.workflows.export

    facts = clt.export(run, file, branch, task, plugin_files or [])
    if not facts["calibrated"]:
        say(UNCALIBRATED)
    size = facts["preprocessing"]["image_size"]
    say(f"Wrote {file}: {len(facts['classes'])} classes, from {size}-pixel images.")
    if as_json:
        emit(json.dumps(facts))
