"""The commands. Each imports its work when it runs, so that help and mistakes need no torch."""

import sys
from collections.abc import Callable
from io import TextIOWrapper

import typer

from clt.cli import analyze, keeping, listing, report, training, using
from clt.cli.help import PlainCommand, PlainGroup
from clt.runtime import process
from clt.ui.interruption import plain_endings

app = typer.Typer(
    help="Teach an image classifier new classes, task after task, without forgetting the old ones.",
    cls=PlainGroup,
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
PANELS: dict[str, dict[str, Callable[..., None]]] = {
    "Your own images": {"learn": using.learn, "predict": using.predict, "export": using.export},
    "Keeping a model": {
        "info": keeping.info,
        "audit": keeping.audit,
        "rename": keeping.rename,
        "forget": keeping.forget,
        "undo": keeping.undo,
    },
    "Experiments": {
        "run": training.run,
        "resume": training.resume,
        "eval": training.evaluate,
        "report": report.report,
        "analyze": analyze.analyze,
    },
    "Recipes and plugins": {
        "recipes": listing.recipes,
        "plugins": listing.plugins,
        "new-plugin": listing.new_plugin,
    },
}
for panel, commands in PANELS.items():
    for name, command in commands.items():
        app.command(name, cls=PlainCommand, rich_help_panel=panel)(command)


def main() -> None:
    if isinstance(sys.stdout, TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")  # a pipe on Windows would otherwise refuse most class names
    process.own()
    process.limit_spinning()
    with plain_endings():
        app(prog_name="clt")
