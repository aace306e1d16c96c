"""What commands print about a run: its plan before run, and its results after."""

from pathlib import Path

from clt.errors import some
from clt.method.method import Method
from clt.recipe.loading import LoadedRecipe
from clt.recipe.schema import Recipe
from clt.report.tables import print_facts, print_results, print_table
from clt.store.run_folder import RunFolder
from clt.ui.console import console, say
from clt.ui.progress import PlainProgress
from clt.workflows.plan import make_plan
from clt.workflows.runs import RecipeRun


def describe(loaded: LoadedRecipe, base: Path | None) -> None:
    plan = make_plan(Method(loaded.recipe, loaded.places))
    recipe, sequence, run = plan.recipe, plan.sequence, RecipeRun(plan, PlainProgress())
    model = f"{recipe.model.backbone} at {recipe.data.image_size} pixels, {run.parameters:,} parameters"
    facts: dict[str, object] = {
        "Data": f"{recipe.data.root} ({sequence.description})",
        "Model": model,
        "Plugins": ", ".join(recipe.plugins),
        "Branches": ", ".join(branch.name for branch in plan.method.branches(len(plan.tasks) - 1)),
    }
    print_facts(facts | ({"Task 0": run.checked_base(base).path} if base else {}))
    rows = [
        [
            index,
            len(labels),
            plan.new_images(index),
            plan.exemplars_before(index),
            int(sequence.test_counts[: labels.stop].sum()),
            plan.method.branches(index)[0].schedule.epochs,
            some(sequence.classes[labels.start : labels.stop]),
        ]
        for index, labels in enumerate(plan.tasks)
    ]
    console().print()
    print_table(["Task", "Classes", "Images", "Memory", "Test", "Epochs", "New classes"], rows)


def print_outcome(folder: RunFolder, recipe: Recipe) -> None:
    if folder.finished_tasks():
        is_protocol = not folder.record(folder.finished_tasks() - 1).manifest.delivery
        print_results(folder.metrics(), recipe.published if is_protocol else None)
    say(f"Saved in {folder.path}")
