"""Consoles on which users' text stays text."""

import re

from rich.console import Console

CONTROL_CHARACTERS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]")


def console(stderr: bool = False) -> Console:
    shown = Console(stderr=stderr, markup=False, emoji=False, highlight=False)
    if not shown.is_terminal:
        shown.width = 1000  # a log or a pipe has no edge to wrap at
    return shown


def printable(text: str) -> str:
    """Spells out the characters that a terminal would obey."""
    return CONTROL_CHARACTERS.sub(lambda match: ascii(match[0])[1:-1], text)


def say(text: str) -> None:
    """Writes a line to stderr."""
    console(stderr=True).print(printable(text), soft_wrap=True)
