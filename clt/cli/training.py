"""`clt run`, `clt resume` and `clt eval`."""

import json
from pathlib import Path

import numpy as np

from clt.engine.building import check_architecture
from clt.engine.evaluation import check_data
from clt.engine.plan import Plan, make_plan
from clt.engine.sequence import Sequence
from clt.engine.stored import StoredRun, locate_model
from clt.errors import UserError
from clt.recipe.loading import LoadedRecipe
from clt.report.console import console, say
from clt.report.progress import shown_progress
from clt.report.tables import print_facts, print_results, print_scores, print_table
from clt.store.run_folder import RunFolder

NAMES_SHOWN = 3


def describe(loaded: LoadedRecipe) -> None:
    plan = _plan(loaded)
    recipe, sequence = plan.recipe, plan.sequence
    parameters = sum(parameter.numel() for parameter in check_architecture(plan).parameters())
    print_facts(
        {
            "Data": f"{recipe.data.root} ({sequence.description})",
            "Model": f"{recipe.model.backbone} at {recipe.data.image_size} pixels, {parameters:,} parameters",
            "Plugins": ", ".join(recipe.plugins),
            "Branches": ", ".join(branch.name for branch in plan.branches[-1]),
        }
    )
    rows = [
        [
            index,
            len(labels),
            plan.new_images(index),
            plan.exemplars_before(index),
            int(sequence.test_counts[: labels.stop].sum()),
            plan.branches[index][0].schedule.epochs,
            _some([sequence.classes[label] for label in labels]),
        ]
        for index, labels in enumerate(sequence.tasks)
    ]
    console().print()
    print_table(["Task", "Classes", "Images", "Memory", "Test", "Epochs", "New classes"], rows)


def run(loaded: LoadedRecipe, out: Path | None) -> None:
    plan = _plan(loaded)
    check_architecture(plan)
    with shown_progress() as progress:
        sequence = Sequence(plan, progress)
        folder = RunFolder(out) if out else RunFolder.named_after(loaded.name)
        folder.check_usable_for(plan.recipe, len(plan.branches))  # before a lock file is left in it
        with folder.locked():
            folder.check_usable_for(plan.recipe, len(plan.branches))
            folder.write_recipe(plan.recipe)
            sequence.run(folder)
    _print_outcome(folder, plan)


def resume(
    path: Path | None, task: int | None, out: Path | None, data: Path | None, device: str | None
) -> None:
    folder = source = _open(path)
    finished = source.finished_tasks()
    plan = _plan(_stored_recipe(source, data, device))
    first = finished if task is None else _in_range(task, min(finished + 1, len(plan.branches)), "start from")
    if first:
        check_data(plan, source.task(first - 1), ("train", "test"))
    say(f"The stored {source.path / 'recipe.yaml'} rules; later edits to the original recipe have no effect.")
    with shown_progress() as progress:
        sequence = Sequence(plan, progress)
        if out or first < finished:
            folder = RunFolder(out) if out else RunFolder.named_after(f"{source.path.name}-from-task-{first}")
            if not folder.is_empty():
                raise UserError(f"{folder.path} is not empty. Choose another --out.")
        with folder.locked():
            if folder is not source:
                folder.write_recipe(plan.recipe)
                folder.copy_tasks(source, first)
            sequence.run(folder)
    _print_outcome(folder, plan)


def open_stored(
    path: Path | None, branch: str | None, task: int | None, data: Path | None, device: str | None
) -> StoredRun:
    folder = _open(path)
    finished = folder.finished_tasks()
    if not finished:
        raise UserError(f"{folder.path} has no finished task yet. Continue it with: clt resume {folder.path}")
    task = finished - 1 if task is None else _in_range(task, finished, "evaluate")
    locate_model(folder.task(task), branch)  # a wrong name is reported before the data is read
    loaded = _stored_recipe(folder, data, device)
    return StoredRun(folder, make_plan(loaded.recipe, loaded.places), task, branch)


def evaluate(run: StoredRun, as_json: bool) -> None:
    result = run.evaluate()
    if as_json:
        print(json.dumps(result))
    else:
        print_facts({"Branch": result["branch"]})
        print_scores([result])


def _plan(loaded: LoadedRecipe) -> Plan:
    plan = make_plan(loaded.recipe, loaded.places)
    if untested := [plan.sequence.classes[label] for label in np.flatnonzero(plan.sequence.test_counts == 0)]:
        say(f"Note: {len(untested)} class(es) have no test images, so no accuracy: {_some(untested)}")
    for branch in plan.branches[-1] if len(plan.branches) > 1 else []:
        if branch.trained_as != branch.name:
            say(f"Note: the branches {branch.trained_as} and {branch.name} have the same settings.")
    return plan


def _open(path: Path | None) -> RunFolder:
    folder = RunFolder.existing(path)
    if path is None:
        say(f"Using the newest run: {folder.path}")
    return folder


def _stored_recipe(folder: RunFolder, data: Path | None, device: str | None) -> LoadedRecipe:
    return folder.recipe([f"device={device}"] if device else [], data)


def _in_range(task: int, count: int, purpose: str) -> int:
    if not 0 <= task < count:
        raise UserError(f"Cannot {purpose} task {task} of this run. Valid choices: 0 to {count - 1}.")
    return task


def _some(names: list[str]) -> str:
    return ", ".join(names[:NAMES_SHOWN]) + (", ..." if len(names) > NAMES_SHOWN else "")


def _print_outcome(folder: RunFolder, plan: Plan) -> None:
    print_results(folder.metrics(), plan.recipe.published)
    say(f"Saved in {folder.path}")
