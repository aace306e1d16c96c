"""Adds more of a data set's classes to a run that has finished its tasks."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from clt.data.scenario import task_sizes
from clt.data.summary import Survey
from clt.errors import UserError
from clt.evaluation.metrics import summarise
from clt.method.method import Method
from clt.recipe.loading import LoadedRecipe, dump_recipe
from clt.recipe.schema import Scenario
from clt.store.folder import RECIPE
from clt.store.revision import revising
from clt.store.run_folder import RunFolder, metrics_file, survey_files
from clt.store.task_record import METRICS
from clt.workflows.plan import RunPlan, make_plan


def with_classes(folder: RunFolder, loaded: LoadedRecipe, classes: int) -> LoadedRecipe:
    """The recipe of the run that was planned with so many classes from the start."""
    survey = folder.survey() if folder.has_survey() else None
    if not survey or any(each.manifest.delivery for each in folder.records()):
        raise UserError(f"{folder.path} has tasks from `clt learn`, which alone can add more.")
    if classes == len(survey.classes):
        return loaded  # the same command again, after a stop
    changes = {"scenario.classes": classes, "published": None}
    return replace(loaded, recipe=loaded.recipe.with_changes(changes))


def _why_not(scenario: Scenario, known: int, classes: int) -> str | None:
    if classes < known:
        return f"it has {known} already"
    if scenario.domains:
        return "its tasks are domains, which all have the same classes"
    if scenario.imbalance:
        return "with scenario.imbalance, every class's size depends on the number of classes"
    if isinstance(scenario.increment, list):
        return "scenario.increment lists its tasks' sizes, and has none for more"
    sizes = task_sizes(known, scenario)
    if sizes != task_sizes(classes, scenario)[: len(sizes)]:
        return f"its last task has {sizes[-1]} classes, where a longer run would have more"
    return None


def extended_plan(before: Survey, method: Method, classes: int) -> RunPlan:
    """Surveys all of the data anew, and refuses it unless the run's classes are as they were."""
    if reason := _why_not(method.recipe.scenario, len(before.classes), classes):
        raise UserError(f"The run cannot be extended to {classes} classes: {reason}.")
    plan = make_plan(method)
    for label, name in enumerate(before.classes):
        if _facts(before, label) != _facts(plan.survey, label):
            raise UserError(
                f"The images of '{name}', or their split, would not be those that the run began with. "
                "Pass --data with the run's own data, or start a new run."
            )
    if before.white_level not in (None, plan.survey.white_level):
        raise UserError("The further classes' pixels have another range than the run's. Start a new run.")
    return plan


def _facts(survey: Survey, label: int) -> list[Any]:
    positions: list[Mapping[int, list[int]]] = [survey.swapped, survey.calibrating or {}]
    hashes = [records[label].sha256 for records in survey.splits.values()]
    return [survey.classes[label], *hashes, *(each.get(label) for each in positions)]


def extend(folder: RunFolder, plan: RunPlan) -> None:
    """Makes the folder an unfinished run of the longer recipe, all at once."""
    assert plan.record
    results = [each.metrics() for each in folder.records()]
    with revising(folder.path) as revision:
        revision.write(RECIPE, dump_recipe(plan.recipe).encode())
        revision.write(METRICS, metrics_file(summarise(results, len(plan.tasks))))
        for name, content in survey_files(plan.survey, plan.record):
            revision.write(name, content)
