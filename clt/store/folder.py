"""What runs and sweeps have in common: a folder that one process at a time may write to."""

import errno
import itertools
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Self

from filelock import FileLock, Timeout

from clt.errors import UserError, some
from clt.store.files import UNFINISHED
from clt.store.revision import REVISION, finish_revision
from clt.ui.console import say

RUNS = Path("runs")
RECIPE, SWEEP, SURVEY, LOCK = "recipe.yaml", "sweep.json", "data.json", ".lock"
FIRST_DELIVERY = ".learning"
"""Present while a first `clt learn` runs, to say that the recipe beside it is its own."""
LOCK_SECONDS = 6
"""A killed run's workers hold its lock for up to five seconds more."""


def newest_first() -> list[Path]:
    """The runs and sweeps under ./runs."""
    marks = [mark for name in (RECIPE, SWEEP) for mark in RUNS.glob(f"*/{name}")]
    return [mark.parent for mark in sorted(marks, key=lambda mark: -mark.stat().st_mtime_ns)]


def find_folder(path: Path | None) -> Path:
    """Without a path, the run or sweep under ./runs that was started last."""
    if path is not None and any((path.expanduser() / name).is_file() for name in (RECIPE, SWEEP)):
        return path.expanduser().resolve()
    known = newest_first()
    if path is not None:
        raise UserError(
            f"{path} is not a run's folder: it has no {RECIPE}. "
            f"Runs under ./runs: {some(list(map(str, known)), 10) or 'none'}."
        )
    if not known:
        raise UserError("There is no run under ./runs. Name a run's folder, or start one with `clt run`.")
    say(f"Using the newest run: {known[0].resolve()}")
    return known[0].resolve()


class Folder:
    def __init__(self, path: Path) -> None:
        self.path = path.expanduser().resolve()
        for entry in itertools.chain(
            self.path.glob("*"), self.path.glob("task-*/*"), self.path.glob("*/seed-*")
        ):
            if entry.is_symlink() and not entry.exists():
                raise UserError(
                    f"{entry} is a link that leads nowhere. Restore what it stood for, or remove it."
                )
            if entry.is_symlink() and not entry.resolve().is_relative_to(self.path):
                raise UserError(
                    f"{entry} is a link that leads out of the folder. If you trust it, copy with cp -rL."
                )
        if (self.path / REVISION).exists():
            with self.locked():
                pass

    @classmethod
    def named_after(cls, name: str) -> Self:
        """Makes a new folder under ./runs."""
        stem = f"{name}-{time.strftime('%Y%m%d-%H%M%S')}"
        for suffix in itertools.chain([""], (f"-{number}" for number in itertools.count(2))):
            try:
                (RUNS / (stem + suffix)).mkdir(parents=True)
            except FileExistsError:
                continue
            break
        return cls(RUNS / (stem + suffix))

    @contextmanager
    def locked(self) -> Iterator[None]:
        self.path.mkdir(parents=True, exist_ok=True)
        try:
            lock = FileLock(self.path / LOCK).acquire(LOCK_SECONDS)
        except Timeout:
            raise UserError(f"Another process is training in {self.path}. Wait for it, or stop it.") from None
        except OSError as error:
            if error.errno not in (errno.ENOLCK, errno.ENOSYS, errno.EOPNOTSUPP):
                raise
            raise UserError(
                f"The file system of {self.path} offers no locks, which keep a second process out. "
                "Use another disk, or mount this one with locks (NFS: local_lock=flock; Lustre: flock)."
            ) from None
        with lock:
            finish_revision(self.path)  # that of an edit that was killed
            yield

    def is_empty(self) -> bool:
        if not self.path.is_dir():
            return not self.path.exists()
        return all(
            entry.name in (LOCK, FIRST_DELIVERY, RECIPE + UNFINISHED, SWEEP + UNFINISHED)
            for entry in self.path.iterdir()
        )
