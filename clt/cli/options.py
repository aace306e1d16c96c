"""Arguments that several commands share."""

from pathlib import Path
from typing import Annotated

import typer

Run = Annotated[Path | None, typer.Argument(help="A run's folder. By default, the newest under ./runs.")]
DataDir = Annotated[Path | None, typer.Option("--data", metavar="DIR", help="Where the data is (data.root).")]
Device = Annotated[str | None, typer.Option(help="auto, cpu, cuda or cuda:N.")]
BranchName = Annotated[str | None, typer.Option(metavar="NAME", help="By default, the run's own answer.")]
FinishedTask = Annotated[int | None, typer.Option(metavar="N", help="By default, the last finished task.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print one JSON object.")]
