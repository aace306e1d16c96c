"""The commands. Each imports its work when it runs, so that help and mistakes need no torch."""

import errno
import sys
from pathlib import Path
from typing import Annotated

import typer

from clt.cli.analyze import analyze
from clt.cli.options import AsJson, BranchName, DataDir, Device, FinishedTask, Run
from clt.errors import CltError

app = typer.Typer(
    help="Teach an image classifier new classes, task after task, without forgetting the old ones.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)


@app.command()
def run(
    recipe: Annotated[str, typer.Argument(help="A recipe's path, or a name from `clt recipes`.")],
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="By default, a new folder under ./runs.")
    ] = None,
    data: DataDir = None,
    assignments: Annotated[
        list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="Changes one setting. Repeatable.")
    ] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Check everything and print the plan.")] = False,
) -> None:
    """Train a recipe's sequence of tasks."""
    from clt.recipe.loading import load_recipe

    loaded = load_recipe(recipe, assignments or [], data)

    from clt.cli import training

    if dry_run:
        training.describe(loaded)
    else:
        training.run(loaded, out)


@app.command()
def resume(
    run: Run = None,
    task: Annotated[
        int | None, typer.Option(metavar="N", help="Train from task N on, from task N-1's files.")
    ] = None,
    out: Annotated[Path | None, typer.Option(metavar="DIR", help="Continue in this new folder.")] = None,
    data: DataDir = None,
    device: Device = None,
) -> None:
    """Continue a run from its last saved epoch, or train its later tasks again in a new folder."""
    from clt.cli import training

    training.resume(run, task, out, data, device)


@app.command("eval")
def evaluate(
    run: Run = None,
    branch: BranchName = None,
    task: FinishedTask = None,
    data: DataDir = None,
    device: Device = "auto",
    as_json: AsJson = False,
) -> None:
    """Compute a task's accuracy again, from its checkpoint files."""
    from clt.cli import training

    training.evaluate(training.open_stored(run, branch, task, data, device), as_json)


app.command()(analyze)


@app.command()
def recipes() -> None:
    """List the recipes that come with clt."""
    from clt.cli.listing import list_recipes

    list_recipes()


@app.command()
def plugins(name: Annotated[str | None, typer.Argument(help="Show this plugin's options.")] = None) -> None:
    """List the installed plugins, or describe one."""
    from clt.cli.plugin_listing import describe_plugin, list_plugins

    if name:
        describe_plugin(name)
    else:
        list_plugins()


def main() -> None:
    try:
        app(prog_name="clt")
    except CltError as error:
        _fail(str(error), error.exit_code)
    except OSError as error:
        is_full = error.errno in (errno.ENOSPC, errno.EDQUOT)
        _fail(f"{error}.{' Free some space, then run `clt resume`.' * is_full}", 1 if is_full else 2)


def _fail(message: str, exit_code: int) -> None:
    from clt.report.console import say

    say(f"Error: {message}")
    sys.exit(exit_code)
