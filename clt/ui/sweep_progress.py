"""Shows a sweep as a whole, from what its runs' processes send."""

import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from multiprocessing.connection import Connection
from typing import Any

from rich.console import Group
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Table
from rich.text import Text

from clt.ui.console import printable, say
from clt.ui.progress import PlainProgress, Status, clock, live_display


class SentProgress(PlainProgress):
    """A run's side. It sends lines to print, or where it stands and the share of its work that is done."""

    def __init__(self, title: str, connection: "Connection[Any, Any]", is_live: bool) -> None:
        super().__init__(title)
        self.connection, self.is_live, self.most_left, self.share = connection, is_live, 1, 0.0
        if is_live:
            self.seconds_between_updates = 0.5

    def end_epoch(self, status: Status) -> None:
        left = status.phase_images_left + self.images_later
        self.most_left = max(self.most_left, left + status.images)
        self.share = 1 - left / self.most_left
        self._send((self.prefix + status.place, self.share))
        if self.is_live:
            self.shown_at = time.monotonic()
        else:
            super().end_epoch(status)

    def _show_count(self, text: str, done: int, total: int) -> None:
        if self.is_live:
            self._send((self.prefix + text, self.share or self.tasks_done))  # a frozen run has no epochs
        else:
            self._print(text)

    def _print(self, *lines: str) -> None:
        self._send([self.prefix + lines[0], *lines[1:]])

    def _send(self, message: object) -> None:
        with suppress(OSError):  # the sweep has stopped, and this run is about to
            self.connection.send(message)


class SweepProgress:
    def __init__(self, runs: int, live: Live | None) -> None:
        self.runs, self.live, self.ended, self.started = runs, live, 0, time.monotonic()
        self.running: dict[object, tuple[str, float]] = {}

    def receive(self, run: object, message: list[str] | tuple[str, float]) -> None:
        if isinstance(message, list):
            self.print(*message)
        else:
            self.running[run] = message
            self._refresh()

    def end(self, run: object) -> None:
        self.ended += 1
        self.running.pop(run, None)
        self.print(self._summary())
        self._refresh()

    def print(self, *lines: str) -> None:
        if self.live:
            self.live.console.print("\n".join(map(printable, lines)))
        else:
            say(*lines)

    def _done(self) -> float:
        return self.ended + sum(share for _, share in self.running.values())

    def _summary(self) -> str:
        """The estimate takes every run to be as long as those so far."""
        done, text = self._done(), f"{self.ended} of {self.runs} runs have ended"
        if not done or self.ended == self.runs:
            return text
        return f"{text}, about {clock((time.monotonic() - self.started) * (self.runs - done) / done)} left"

    def _refresh(self) -> None:
        if self.live:
            (line := Table.grid(padding=(0, 2))).add_row(
                ProgressBar(self.runs, self._done(), width=20), Text(self._summary(), "bold")
            )
            places = (Text(printable(place), "dim", no_wrap=True) for place, _ in self.running.values())
            self.live.update(Group(line, *places), refresh=True)


@contextmanager
def shown_sweep(runs: int) -> Iterator[SweepProgress]:
    with live_display() as live:
        yield SweepProgress(runs, live)
