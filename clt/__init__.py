"""Class-incremental learning for image classifiers. Plugins import from `clt.api`."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from clt.errors import CltError, UserError

if TYPE_CHECKING:
    from clt.workflows.auditing import Suspect
    from clt.workflows.predictor import Predictor

__all__ = [
    "CltError",
    "UserError",
    "audit",
    "evaluate",
    "export",
    "forget",
    "info",
    "learn",
    "load",
    "rename",
    "run",
    "undo",
]

PathLike = str | Path

# Each function imports its work when it is called, so that `clt --help` needs no torch.


def run(
    recipe: PathLike,
    out: PathLike | None = None,
    data: PathLike | None = None,
    settings: Mapping[str, Any] | None = None,
    base: PathLike | None = None,
) -> Path:
    """`clt run`, for one run. `settings` has dotted keys, as `--set` does. Returns the run's folder."""
    from clt.recipe.loading import load_recipe
    from clt.runtime.process import borrowed
    from clt.ui.progress import shown_progress
    from clt.workflows.runs import start

    loaded = load_recipe(str(recipe), _assignments(settings), _path(data))
    with borrowed(), shown_progress() as progress:
        return start(loaded, _path(out), progress, _path(base)).path


def learn(
    run: PathLike,
    data: PathLike,
    recipe: PathLike | None = None,
    settings: Mapping[str, Any] | None = None,
    plugin_files: Sequence[PathLike] = (),
    dry_run: bool = False,
) -> dict[str, Any]:
    """`clt learn`. Returns the metrics of the run's last task, with what the delivery brought and changed."""
    from clt.runtime.process import borrowed
    from clt.ui.progress import shown_progress
    from clt.workflows import learning

    with borrowed(), shown_progress() as progress:
        name, changes = None if recipe is None else str(recipe), _assignments(settings)
        return learning.learn(Path(run), str(data), progress, name, changes, _paths(plugin_files), dry_run)


def load(
    run: PathLike,
    branch: str | None = None,
    task: int | None = None,
    device: str = "auto",
    plugin_files: Sequence[PathLike] = (),
) -> "Predictor":
    """A run's model: by default the one that answers, after the last finished task."""
    from clt.runtime.process import borrowed
    from clt.workflows.predictor import Predictor
    from clt.workflows.stored import open_stored

    with borrowed():
        return Predictor(open_stored(Path(run), branch, task, device, None, _paths(plugin_files)))


def evaluate(
    run: PathLike,
    data: PathLike | None = None,
    branch: str | None = None,
    task: int | None = None,
    device: str = "auto",
    plugin_files: Sequence[PathLike] = (),
) -> dict[str, Any]:
    """`clt eval`."""
    from clt.runtime.process import borrowed
    from clt.ui.progress import shown_progress
    from clt.workflows.stored import open_stored

    with borrowed(), shown_progress() as progress:
        stored = open_stored(Path(run), branch, task, device, _path(data), _paths(plugin_files), progress)
        return stored.evaluate(data is not None)


def info(run: PathLike) -> dict[str, Any]:
    """`clt info`."""
    from clt.workflows import overview

    return overview.info(Path(run))


def audit(run: PathLike, device: str = "auto", plugin_files: Sequence[PathLike] = ()) -> list["Suspect"]:
    """`clt audit`."""
    from clt.runtime.process import borrowed
    from clt.workflows import auditing

    with borrowed():
        return auditing.audit(Path(run), device, _paths(plugin_files))


def rename(
    run: PathLike, old: str, new: str, merge: bool = False, plugin_files: Sequence[PathLike] = ()
) -> dict[str, Any]:
    """`clt rename`."""
    from clt.runtime.process import borrowed
    from clt.workflows import editing

    with borrowed():
        return editing.rename(Path(run), old, new, merge, _paths(plugin_files))


def forget(
    run: PathLike,
    images: PathLike | Sequence[PathLike] = (),
    classes: str | Sequence[str] = (),
    plugin_files: Sequence[PathLike] = (),
) -> dict[str, Any]:
    """`clt forget`. It does not ask first."""
    from clt.runtime.process import borrowed
    from clt.workflows import editing

    with borrowed():
        names = [classes] if isinstance(classes, str) else classes
        return editing.forget(Path(run), _paths(images), names, _paths(plugin_files))


def undo(run: PathLike, plugin_files: Sequence[PathLike] = ()) -> dict[str, Any]:
    """`clt undo`."""
    from clt.runtime.process import borrowed
    from clt.workflows import editing

    with borrowed():
        return editing.undo(Path(run), _paths(plugin_files))


def export(
    run: PathLike,
    file: PathLike,
    branch: str | None = None,
    task: int | None = None,
    plugin_files: Sequence[PathLike] = (),
) -> dict[str, Any]:
    """`clt export`. Returns the file's metadata."""
    from clt.runtime.process import borrowed
    from clt.workflows import export

    with borrowed():
        return export.export(Path(run), Path(file), branch, task, _paths(plugin_files))


def _paths(paths: PathLike | Sequence[PathLike]) -> list[Path]:
    return [Path(paths)] if isinstance(paths, str | Path) else list(map(Path, paths))


def _path(path: PathLike | None) -> Path | None:
    return None if path is None else Path(path)


def _assignments(settings: Mapping[str, Any] | None) -> list[str]:
    return [
        f"{key}={json.dumps(value, default=str, ensure_ascii=False)}"
        for key, value in (settings or {}).items()
    ]
