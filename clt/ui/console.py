"""Consoles on which users' text stays text."""

import os
import re

from rich.console import Console

USUAL_WIDTH = 80
CONTROL_CHARACTERS = re.compile(r"[\x00-\x08\x0a-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def under_torchrun() -> bool:
    return "LOCAL_RANK" in os.environ


def console(stderr: bool = False, every_rank: bool = False) -> Console:
    """Under torchrun, only the first rank speaks."""
    quiet = under_torchrun() and os.environ.get("RANK", "0") != "0" and not every_rank
    shown = Console(stderr=stderr, markup=False, emoji=False, highlight=False, quiet=quiet)
    if not shown.is_terminal:
        shown.width = 1000  # a log or a pipe has no edge to wrap at
    return shown


def line_width() -> int:
    shown = console()
    return shown.width if shown.is_terminal else USUAL_WIDTH


def printable(text: str) -> str:
    """Spells out the characters that a terminal would obey."""
    return CONTROL_CHARACTERS.sub(lambda match: ascii(match[0])[1:-1], text)


def say(*lines: str, every_rank: bool = False) -> None:
    """Writes lines to stderr."""
    console(True, every_rank).print("\n".join(map(printable, lines)), soft_wrap=True)


def emit(text: str, end: str = "\n") -> None:
    """Writes a result that another program may read to stdout, untouched."""
    if not console().quiet:
        print(text, end=end, flush=True)
