"""Shows training as it goes, on stderr: a live bar on a terminal, and plain lines elsewhere."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

from rich.console import Group
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Table
from rich.text import Text

from clt.ui.console import USUAL_WIDTH, console, printable, say


@dataclass(frozen=True)
class Status:
    """An epoch so far."""

    label: str
    epoch: int
    epochs: int
    losses: dict[str, float]
    images: int
    seconds: float
    phase_images_left: int
    phase_images: int

    @property
    def place(self) -> str:
        return f"{self.label}: epoch {self.epoch + 1}/{self.epochs}"

    @property
    def terms(self) -> list[str]:
        return [f"{name} {value:.4g}" for name, value in self.losses.items()]


class Progress:
    """Shows nothing."""

    images_later = 0
    """How many images later branches and tasks will train on."""
    tasks_done = 0.0
    """The share that has ended of the tasks that the run lacked."""

    def note(self, text: str) -> None:
        pass

    def is_due(self) -> bool:
        """Whether an update in the middle of an epoch is wanted."""
        return False

    def update(self, status: Status) -> None:
        pass

    def end_epoch(self, status: Status) -> None:
        """Called after the epoch's checkpoint, if one was due."""

    def end_task(self, result: dict[str, Any]) -> None:
        pass

    def count(self, started: float, done: int, total: int) -> None:
        """For one pass over some images. `started` is by `time.monotonic`."""


class PlainProgress(Progress):
    seconds_between_updates = 30.0

    def __init__(self, prefix: str = "") -> None:
        self.prefix = prefix
        self.shown_at = time.monotonic()
        self.notes: set[str] = set()

    def note(self, text: str) -> None:
        if text not in self.notes:
            self.notes.add(text)
            self._print(text)

    def is_due(self) -> bool:
        return time.monotonic() - self.shown_at > self.seconds_between_updates

    def update(self, status: Status) -> None:
        if self.is_due():
            self.end_epoch(status)

    def end_epoch(self, status: Status) -> None:
        self.shown_at = time.monotonic()
        lines = [self.prefix + status.place]
        for piece in (*self._speed(status), *status.terms):
            if len(lines[-1]) + 2 + len(piece) > USUAL_WIDTH:
                lines.append("")
            lines[-1] += f"  {piece}"
        self._print(lines[0].removeprefix(self.prefix), *lines[1:])

    def end_task(self, result: dict[str, Any]) -> None:
        accuracy = "no accuracy" if result["accuracy"] is None else f"{result['accuracy']:.2f}%"
        self._print(f"task {result['task']} done: {accuracy} on {result['tested_classes']} classes")

    def count(self, started: float, done: int, total: int) -> None:
        if self.is_due() and time.monotonic() - started > self.seconds_between_updates:
            self.shown_at = time.monotonic()
            left = clock((self.shown_at - started) * (total - done) / done)
            self._show_count(f"{done:,} of {total:,} images  {left} left", done, total)

    def _show_count(self, text: str, done: int, total: int) -> None:
        self._print(text)

    def _print(self, *lines: str) -> None:
        say(self.prefix + lines[0], *lines[1:])

    def _speed(self, status: Status) -> list[str]:
        rate = status.images / status.seconds
        return [
            f"{rate:,.0f} images/s",
            f"{clock((status.phase_images_left + self.images_later) / rate)} left",
        ]


class LiveProgress(PlainProgress):
    seconds_between_updates = 0.5

    def __init__(self, live: Live) -> None:
        super().__init__()
        self.live = live

    def end_epoch(self, status: Status) -> None:
        self.shown_at = time.monotonic()
        place, losses, speed = status.place, "  ".join(status.terms), "  ".join(self._speed(status))
        line = Table.grid(padding=(0, 2))
        done = status.phase_images - status.phase_images_left
        line.add_row(Text(place, "bold"), ProgressBar(status.phase_images, done, width=20), Text(speed))
        self.live.update(Group(line, Text(losses, "dim")), refresh=True)

    def _show_count(self, text: str, done: int, total: int) -> None:
        (line := Table.grid(padding=(0, 2))).add_row(ProgressBar(total, done, width=20), Text(text))
        self.live.update(line, refresh=True)

    def _print(self, *lines: str) -> None:
        self.live.console.print("\n".join(map(printable, lines)))


def clock(seconds: float) -> str:
    return str(timedelta(seconds=round(seconds)))


@contextmanager
def live_display() -> Iterator[Live | None]:
    """None unless stderr is a terminal."""
    stderr = console(stderr=True)
    if not stderr.is_terminal:
        yield None
        return
    with Live(console=stderr, auto_refresh=False, transient=True, redirect_stdout=False) as live:
        yield live


@contextmanager
def shown_progress() -> Iterator[Progress]:
    with live_display() as live:
        yield LiveProgress(live) if live else PlainProgress()
