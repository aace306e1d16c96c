"""What commands print about a run: its plan before it, and its results after."""

import json
from pathlib import Path

from clt.errors import some
from clt.method.method import Method
from clt.recipe.loading import LoadedRecipe
from clt.recipe.schema import Recipe
from clt.report.tables import print_facts, print_results, print_table
from clt.store.run_folder import RunFolder
from clt.ui.console import console, emit, say
from clt.ui.progress import PlainProgress
from clt.workflows.plan import make_plan
from clt.workflows.runs import RecipeRun

COUNTS = {"train_images": "Images", "exemplars": "Memory", "test_images": "Test", "epochs": "Epochs"}


def describe(loaded: LoadedRecipe, base: Path | None, as_json: bool) -> None:
    plan = make_plan(Method(loaded.recipe, loaded.places))
    recipe, sequence, run = plan.recipe, plan.sequence, RecipeRun(plan, PlainProgress())
    model = f"{recipe.model.backbone} at {recipe.data.image_size} pixels, {run.parameters:,} parameters"
    facts: dict[str, object] = {
        "Data": f"{recipe.data.root} ({sequence.description})",
        "Model": model,
        "Plugins": ", ".join(recipe.plugins),
        "Branches": ", ".join(branch.name for branch in plan.method.branches(len(plan.tasks) - 1)),
    }
    if base:
        facts["Task 0"] = run.checked_base(base).path
    if as_json:
        return emit(json.dumps({"tasks": plan.summary(), "parameters": run.parameters, "notes": plan.notes}))
    print_facts(facts)
    rows = [
        [
            each["task"],
            len(each["classes"]),
            *map(each.get, COUNTS),
            each.get("domain") or some(each["classes"]),
        ]
        for each in plan.summary()
    ]
    console().print()
    last = "Domain" if recipe.scenario.domains else "New classes"
    return print_table(["Task", "Classes", *COUNTS.values(), last], rows)


def print_outcome(folder: RunFolder, recipe: Recipe, as_json: bool = False) -> None:
    if as_json:
        emit(json.dumps({"run": str(folder.path)} | folder.metrics()))
    elif folder.finished_tasks():
        is_protocol = not folder.record(folder.finished_tasks() - 1).manifest.delivery
        print_results(folder.metrics(), recipe.published if is_protocol else None)
    say(f"Saved in {folder.path}")
