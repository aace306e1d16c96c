"""`clt rename`, `clt forget` and `clt undo`. Each leaves the run that never made the mistake, or refuses."""

import shlex
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from clt.data.dataset import class_name
from clt.errors import UserError, unknown
from clt.evaluation.metrics import summarise
from clt.runtime.imports import lasting
from clt.store.records import Renaming, renamed
from clt.store.revision import revising
from clt.store.run_folder import RunFolder, metrics_file
from clt.store.task_record import FEATURES, MANIFEST, METRICS, TaskRecord

if TYPE_CHECKING:
    from clt.workflows.replaying import History

Result = dict[str, Any]


def rename(run: Path, old: str, new: str, merge: bool = False, plugin_files: Sequence[Path] = ()) -> Result:
    with _held(run) as (folder, tasks):
        classes = tasks[-1].manifest.classes
        old, new = _existing(old, classes), class_name(new)
        if not new or new == old:
            raise UserError(f"The class '{old}' needs a new name.")
        for twin in (
            name for name in classes if name.casefold() == new.casefold() and name not in (old, new)
        ):
            raise UserError(f"There is a class '{twin}', which differs from '{new}' only by case.")
        if new in classes and not merge:
            raise UserError(f"There is a class '{new}' already. To make the two one class, add --merge.")
        renaming = Renaming(old=old, new=new, merged=new in classes)
        if renaming.merged:
            _history(folder, tasks, "Merging", [old, new], plugin_files).with_renaming(renaming).write()
        else:
            _rename(folder, tasks, renaming, lambda made: [*made, renaming])
        return renaming.model_dump()


def undo(run: Path, plugin_files: Sequence[Path] = ()) -> Result:
    with _held(run) as (folder, tasks):
        last = tasks[-1].manifest
        if last.renamings:
            if (renaming := last.renamings[-1]).merged:
                _history(folder, tasks, "Undoing a merge", [], plugin_files).without_renaming().write()
            else:
                _rename(
                    folder,
                    tasks,
                    Renaming(old=renaming.new, new=renaming.old, merged=False),
                    lambda made: made[:-1],
                )
            return {"undid": "rename"} | renaming.model_dump()
        if not last.delivery:
            raise UserError(
                f"There is nothing to take back, since task {last.task} came from the run's recipe. "
                "An earlier task's model is still there: add --task to `predict`, `eval` or `export`."
            )
        if not last.task:
            raise UserError(
                f"Only the first `learn` is left. To take that back, delete the folder {folder.path}."
            )
        with revising(folder.path) as revision:
            revision.remove(tasks[-1].path.name)
            revision.write(METRICS, metrics_file(summarise([each.metrics() for each in tasks[:-1]])))
        gone = last.classes[last.tasks[-1].start :]
        return {"undid": "learn", "task": last.task, "source": last.delivery.source, "classes": gone}


def forget(
    run: Path,
    images: Sequence[Path],
    classes: Sequence[str],
    plugin_files: Sequence[Path] = (),
    confirm: Callable[[Result], None] = lambda _: None,
) -> Result:
    """`confirm` is shown what would go, and may raise."""
    if not (images or classes):
        raise UserError("Name the images to forget, or a class with --class.")
    with _held(run) as (folder, tasks):
        known = tasks[-1].manifest.classes
        names = [_existing(name, known) for name in classes]
        history, result = _history(folder, tasks, "Forgetting", names, plugin_files).without(images, names)
        confirm(result)
        history.write()
        return result


def refuse_without_features(folder: RunFolder, tasks: Sequence[TaskRecord], work: str, *advice: str) -> None:
    if tasks[-1].has(FEATURES):
        return
    if tasks[-1].manifest.epochs:
        reason = "its backbone was trained, and the weights hold what they learned of each image"
    elif tasks[0].manifest.delivery:
        reason = "it keeps only sums over its images, from which no one image or class can be told apart"
    else:
        reason = "it began with a recipe's data, of whose images it keeps no features"
    raise UserError(f"{work} cannot be done exactly in {folder.path}: {reason}.", *advice)


@contextmanager
def _held(run: Path) -> Iterator[tuple[RunFolder, list[TaskRecord]]]:
    with (folder := RunFolder.existing(run)).locked():
        folder.finished_task(None)
        if folder.has_survey() and not folder.metrics()["finished"]:
            raise UserError(f"{folder.path} has not finished its tasks. First run: clt resume {folder.path}")
        yield folder, folder.records()


def _existing(name: str, classes: list[str]) -> str:
    if (name := name if name in classes else class_name(name)) not in classes:
        raise UserError(unknown("class", name, classes))
    return name


def _rename(
    folder: RunFolder,
    tasks: Sequence[TaskRecord],
    renaming: Renaming,
    recorded: Callable[[list[Renaming]], list[Renaming]],
) -> None:
    """No tensor knows a class's name, so only the manifests change."""
    with revising(folder.path) as revision:
        for task in tasks:
            content = task.renamed(
                renamed(task.manifest.classes, [renaming]), recorded(task.manifest.renamings)
            )
            revision.write(f"{task.path.name}/{MANIFEST}", content)


def _history(
    folder: RunFolder, tasks: list[TaskRecord], work: str, classes: list[str], plugin_files: Sequence[Path]
) -> "History":
    """`classes` are those that the edit concerns, if that is known."""
    first = next(
        (each.manifest for each in tasks if {*classes} & {*each.manifest.classes}), tasks[0].manifest
    )
    advice = "Correct the images, and train a new run on them."
    if first.task and first.delivery:
        again = shlex.join(["clt", "undo", str(folder.path)])
        advice = (
            f"Task {first.task} brought this. Repeat `{again}` until that task is taken back, "
            "and then learn the corrected images and the later deliveries again."
        )
    refuse_without_features(folder, tasks, work, advice)

    with lasting():
        from clt.workflows.replaying import History  # a plain rename needs no torch

    return History.of(folder, tasks, plugin_files)
