"""`clt run`, `clt resume` and `clt eval`."""

import json
import re
from pathlib import Path
from typing import Annotated

import typer

from clt.cli.options import (
    AsJson,
    Assignments,
    BranchName,
    DataDir,
    Device,
    Devices,
    FinishedTask,
    PluginFiles,
    Run,
)
from clt.errors import UserError, some
from clt.runtime.imports import import_for_optimizers, lasting
from clt.ui.console import emit, say, under_torchrun


def run(
    recipe: Annotated[str, typer.Argument(help="A recipe's path, or a name from `clt recipes`.")],
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="By default, a new folder under ./runs.")
    ] = None,
    data: DataDir = None,
    assignments: Assignments = None,
    seeds: Annotated[str | None, typer.Option(metavar="0,1,2", help="Train once for each seed.")] = None,
    base: Annotated[Path | None, typer.Option(metavar="RUN", help="Take task 0 from this run.")] = None,
    devices: Devices = 1,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Check everything and print the plan.")] = False,
    as_json: AsJson = False,
) -> None:
    """Train a recipe's sequence of tasks, or every run of a sweep."""
    from clt.recipe.loading import load_recipe
    from clt.recipe.sweep import load_sweep

    if sweep := load_sweep(recipe, assignments or [], data, _seeds(seeds)):
        _refuse_for_sweep({"--base": base, "--devices": devices > 1 or under_torchrun()})
        with lasting():
            from clt.cli import sweeping

        return sweeping.describe(sweep, as_json) if dry_run else sweeping.start(sweep, out, as_json)
    loaded = load_recipe(recipe, assignments or [], data)

    with lasting():
        from clt.cli import outcomes
        from clt.runtime import distributed
        from clt.store.run_folder import RunFolder
        from clt.ui.progress import shown_progress
        from clt.workflows import runs

    if dry_run:
        return outcomes.describe(loaded, base, as_json)
    if _launches(devices, loaded.recipe.device):
        return None
    import_for_optimizers()
    with distributed.joined() as job, shown_progress() as progress:
        path = job.once(lambda: runs.start(loaded, out, progress, base).path)
    return outcomes.print_outcome(RunFolder(path), loaded.recipe, as_json)


def resume(
    run: Run = None,
    task: Annotated[
        int | None, typer.Option(metavar="N", help="Train from task N on, from task N-1's files.")
    ] = None,
    classes: Annotated[
        int | None,
        typer.Option(metavar="N", min=2, help="Extend the run to the first N classes of its order."),
    ] = None,
    out: Annotated[Path | None, typer.Option(metavar="DIR", help="Continue in this new folder.")] = None,
    data: DataDir = None,
    device: Annotated[
        str | None, typer.Option(metavar="NAME", help="Another device than the recipe's.")
    ] = None,
    devices: Devices = 1,
    assignments: Assignments = None,
    plugin_files: PluginFiles = None,
) -> None:
    """Continue a run or a sweep from its last saved epoch, add tasks to a run, or train some anew."""
    from clt.recipe.protocol import is_incidental
    from clt.recipe.reader import read_assignment
    from clt.recipe.tree import flattened
    from clt.store.folder import find_folder
    from clt.store.run_folder import RunFolder
    from clt.store.sweep_folder import SweepFolder

    changes = [*(assignments or []), *([f"device={device}"] if device else [])]
    if fixed := [
        key for each in changes for key in flattened(read_assignment(each).tree) if not is_incidental(key)
    ]:
        raise UserError(f"Changing {some(fixed)} would make it another experiment. Start a new run for that.")
    path = find_folder(run)
    if (sweep := SweepFolder(path)).exists():
        _refuse_for_sweep(
            {
                "--task": task is not None,
                "--classes": classes,
                "--out": out,
                "--devices": devices > 1 or under_torchrun(),
            }
        )
        with lasting():
            from clt.cli import sweeping

        return sweeping.finish(sweep, sweeping.Changes(changes, data, plugin_files or []))
    source = RunFolder(path)
    loaded = source.recipe(changes, data, plugin_files or [])

    with lasting():
        from clt.cli import outcomes
        from clt.runtime import distributed
        from clt.ui.progress import shown_progress
        from clt.workflows import extending, runs

    if classes:
        loaded = extending.with_classes(source, loaded, classes)
    if _launches(devices, loaded.recipe.device):
        return None
    say(f"The stored {path / 'recipe.yaml'} rules; later edits to the original recipe have no effect.")
    import_for_optimizers()
    with distributed.joined() as job, shown_progress() as progress:
        path = job.once(lambda: runs.resume(source, loaded, progress, task, out).path)
    return outcomes.print_outcome(RunFolder(path), loaded.recipe)


def evaluate(
    run: Run = None,
    branch: BranchName = None,
    task: FinishedTask = None,
    data: DataDir = None,
    device: Device = "auto",
    devices: Devices = 1,
    plugin_files: PluginFiles = None,
    as_json: AsJson = False,
) -> None:
    """Score a run from its checkpoint files: on its own test images, or on those of --data."""
    with lasting():
        from clt.report.tables import basis_facts, print_facts, print_scores
        from clt.runtime import distributed
        from clt.ui.progress import shown_progress
        from clt.workflows.stored import open_stored

    if _launches(devices, device):
        return
    with distributed.joined(), shown_progress() as progress:
        stored = open_stored(run, branch, task, device, data, plugin_files or [], progress)
        result = stored.evaluate(data is not None)
    if as_json:
        emit(json.dumps(result))
    else:
        print_facts({"Branch": result["branch"], "Data": result["source"]} | basis_facts(result))
        print_scores([result])


def _seeds(text: str | None) -> list[int]:
    words = re.split(r"[,\s]+", text.strip(" ,")) if text is not None else []
    if not all(word.isdecimal() for word in words):
        raise UserError(
            f"--seeds takes whole numbers with commas between them, as in 0,1,2, but got '{text}'."
        )
    return list(map(int, words))


def _refuse_for_sweep(given: dict[str, object]) -> None:
    for option in (option for option, value in given.items() if value):
        raise UserError(f"{option} is for a single run. A sweep uses all GPUs and shares task 0 by itself.")


def _launches(devices: int, device: str) -> bool:
    """Whether the command has been carried out by several processes, of which this was the parent."""
    if devices == 1 or under_torchrun():
        return False
    from clt.cli.launch import launch

    launch(devices, device)
    return True
