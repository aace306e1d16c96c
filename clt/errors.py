"""Errors that are shown as a message, without a traceback."""

from collections.abc import Iterable
from difflib import get_close_matches

MAX_CHOICES_SHOWN = 30


class CltError(Exception):
    """A failure whose message says all that the user needs."""

    exit_code = 1


class UserError(CltError):
    """A mistake in a command, a recipe or the data. The message names the cause and the fix."""

    exit_code = 2


def unknown(kind: str, name: str, choices: Iterable[str]) -> str:
    """Words the error for a name that is not among the choices."""
    choices = list(choices)
    nearest = get_close_matches(name, choices, n=1)
    guess = f" Did you mean '{nearest[0]}'?" if nearest else ""
    shown = ", ".join(choices[:MAX_CHOICES_SHOWN]) or "none"
    if len(choices) > MAX_CHOICES_SHOWN:
        shown += f" and {len(choices) - MAX_CHOICES_SHOWN} more"
    return f"Unknown {kind} '{name}'.{guess} Valid choices: {shown}."
