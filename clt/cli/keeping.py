"""`clt info`, `clt audit`, and the commands that correct a run."""

import json
import sys
from pathlib import Path
from typing import Annotated, Any

import typer

from clt.cli.options import AsJson, Device, NamedRun, PluginFiles, Run
from clt.errors import UserError, some
from clt.runtime.imports import lasting
from clt.ui.console import emit, printable, say

SUSPECTS_SHOWN = 30


def info(run: Run = None, as_json: AsJson = False) -> None:
    """Show what a model knows: its classes, what each task brought, and its size."""
    from clt.cli.summaries import print_info
    from clt.workflows import overview

    result = overview.info(run)
    emit(json.dumps(result)) if as_json else print_info(result)


def audit(
    run: Run = None,
    page: Annotated[
        Path | None, typer.Option("--html", metavar="FILE", help="Write a page that shows the photos.")
    ] = None,
    device: Device = "auto",
    plugin_files: PluginFiles = None,
    as_json: AsJson = False,
) -> None:
    """List the training images whose label is probably wrong, worst first."""
    with lasting():
        from clt.cli.summaries import counted, tell
        from clt.report import gallery
        from clt.report.tables import print_table
        from clt.workflows import auditing

    suspects = auditing.audit(run, device, plugin_files or [])
    if page:
        gallery.write_gallery(suspects, page)
        say(f"Wrote {page}")
    if as_json:
        return emit(json.dumps(suspects))
    if not suspects:
        return tell("The model takes no photo for another class than its label.")
    rows = (
        [each["path"], each["label"], each["suggested"], 100 * each["suggested_probability"]]
        for each in suspects[:SUSPECTS_SHOWN]
    )
    print_table(["Photo", "Labelled", "Looks like", "%"], rows)
    rest = " --json lists them all." * (len(suspects) > SUSPECTS_SHOWN)
    count = counted(len(suspects), "photo")
    return tell("", f"The model takes {count} for another class, and may be wrong itself.{rest}")


def rename(
    run: NamedRun,
    old: Annotated[str, typer.Argument(help="The class's name now.")],
    new: Annotated[str, typer.Argument(help="Its new name.")],
    merge: Annotated[bool, typer.Option("--merge", help="NEW may be a class already.")] = False,
    plugin_files: PluginFiles = None,
    as_json: AsJson = False,
) -> None:
    """Rename a class, or merge it into another."""
    from clt.workflows import editing

    result = editing.rename(run, old, new, merge, plugin_files or [])
    _answer(result, as_json, f"{'Merged' if result['merged'] else 'Renamed'} {_renaming(result)}.")


def forget(
    run: NamedRun,
    images: Annotated[
        list[Path] | None, typer.Argument(help="Image files and folders, or the paths that they had.")
    ] = None,
    classes: Annotated[
        list[str] | None, typer.Option("--class", metavar="NAME", help="A whole class. Repeatable.")
    ] = None,
    yes: Annotated[bool, typer.Option("--yes", help="Do not ask first.")] = False,
    plugin_files: PluginFiles = None,
    as_json: AsJson = False,
) -> None:
    """Remove images, or a class, from every task's files. This cannot be undone."""
    from clt.cli.summaries import forgetting
    from clt.workflows import editing

    def confirm(result: dict[str, Any]) -> None:
        warning = printable(f"This removes {forgetting(result)}, and cannot be undone.")
        if not (yes or sys.stdin.isatty()):
            raise UserError(f"{warning} To go on, add --yes.")
        if not (yes or typer.confirm(f"{warning} Go on?", err=True)):
            raise UserError("Nothing was changed.")

    result = editing.forget(run, images or [], classes or [], plugin_files or [], confirm)
    _answer(result, as_json, f"Forgot {forgetting(result)}.")
    if copies := result["near_copies"]:
        say(f"Note: the run still has near copies of what it forgot: {some(copies, 10)}")


def undo(run: NamedRun, plugin_files: PluginFiles = None, as_json: AsJson = False) -> None:
    """Take back the last `learn` or `rename`."""
    from clt.workflows import editing

    result = editing.undo(run, plugin_files or [])
    if result["undid"] == "rename":
        what = f"{'merging' if result['merged'] else 'renaming'} {_renaming(result)}"
    else:
        what = f"learning {result['source']}" + f", which added {some(result['classes'])}" * bool(
            result["classes"]
        )
    _answer(result, as_json, f"Took back {what}.")


def _renaming(result: dict[str, Any]) -> str:
    return f"'{result['old']}' {'into' if result['merged'] else 'to'} '{result['new']}'"


def _answer(result: dict[str, Any], as_json: bool, sentence: str) -> None:
    emit(json.dumps(result) if as_json else printable(sentence))
