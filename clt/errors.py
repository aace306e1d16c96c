"""Errors that are shown as a message, without a traceback."""

from collections.abc import Iterable, Sequence
from difflib import get_close_matches

MAX_CHOICES_SHOWN = 50


class CltError(Exception):
    """A failure whose message says all that the user needs. Each argument is a line of it."""

    exit_code = 1

    def __str__(self) -> str:
        return "\n".join(map(str, self.args))


class UserError(CltError):
    """A mistake in a command, a recipe or the data. The message names the cause and the fix."""

    exit_code = 2

    def within(self, place: str) -> "UserError":
        """The same lines, led by where the mistake is."""
        return UserError(f"In {place}: {self.args[0]}", *self.args[1:])


def some(names: Sequence[str], most: int = 3) -> str:
    return ", ".join(names[:most]) + (f" and {len(names) - most:,} more" if len(names) > most else "")


def unknown(kind: str, name: str, choices: Iterable[str]) -> str:
    """Words the error for a name that is not among the choices."""
    choices = list(choices)
    nearest = get_close_matches(name, choices, n=1)
    guess = f" Did you mean '{nearest[0]}'?" if nearest else ""
    return f"Unknown {kind} '{name}'.{guess} Valid choices: {some(choices, MAX_CHOICES_SHOWN) or 'none'}."
