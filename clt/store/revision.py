"""Changes several of a run's files at once. After a kill, either none has changed or all will."""

import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from clt.store.files import UNFINISHED, write_atomically

REVISION, REMOVED = ".revision", ".removed"
OWN_NAME = re.compile(r"(task-\d+/)?\w[\w.-]*")


class Revision:
    """A folder like the run's, with only the files that change, and a mark for each that goes."""

    def __init__(self, staged: Path) -> None:
        self.staged = staged

    def write(self, name: str, content: bytes) -> None:
        (path := self.staged / name).parent.mkdir(exist_ok=True)
        write_atomically(path, content)

    def remove(self, name: str) -> None:
        self.write(name + REMOVED, b"")


@contextmanager
def revising(run: Path) -> Iterator[Revision]:
    """For a run whose lock is held. One rename decides whether the revision counts."""
    for left in run.glob(f".*{UNFINISHED}"):  # a killed command's files may hold what is to be forgotten
        _delete(left)
    (staged := run / (REVISION + UNFINISHED)).mkdir()
    try:
        yield Revision(staged)
        staged.rename(run / REVISION)
    finally:
        shutil.rmtree(staged, ignore_errors=True)
    finish_revision(run)


def finish_revision(run: Path) -> None:
    """Moves a revision's files into place. It can be stopped and repeated."""
    if not (revision := run / REVISION).is_dir():
        return
    for file in [each for each in revision.rglob("*") if each.is_file() and not each.is_symlink()]:
        target = run / (name := file.relative_to(revision))
        if not OWN_NAME.fullmatch(name.as_posix()):  # a run may be anyone's, and `...removed` leads out of it
            continue
        if file.suffix == REMOVED:
            _delete(target.with_suffix(""))
            file.unlink()
        else:
            if target.exists():
                shutil.copymode(target, file)
            file.replace(target)
    shutil.rmtree(revision)


def _delete(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)
