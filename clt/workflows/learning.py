"""`clt learn`: which recipe a delivery is learned with, and the care of the run's folder."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from clt.errors import UserError, some
from clt.method.building import check_image_size
from clt.method.method import Method
from clt.recipe.loading import load_recipe, resolved_root
from clt.recipe.protocol import changed_settings
from clt.recipe.tree import is_under
from clt.store.folder import FIRST_DELIVERY, LOCK, RECIPE
from clt.store.run_folder import RunFolder
from clt.ui.progress import Progress
from clt.workflows.adding import PlannedDelivery, add_task, plan_delivery
from clt.workflows.overview import outcome

DEFAULT_RECIPE = "photos"
FREE_IN_EACH_DELIVERY = ("train", "data.label", "data.skip_unreadable", "data.validation", "data.calibration")
FILLED_IN = ("data.centre_crop", "data.crop_mode", "data.interpolation", "data.white_level")
"""A recipe that is named again may leave these to the backbone, and an earlier release chose others."""


def learn(
    run: Path,
    data: str,
    progress: Progress,
    recipe: str | None = None,
    assignments: Sequence[str] = (),
    plugin_files: Sequence[Path] = (),
    dry_run: bool = False,
) -> dict[str, Any]:
    """Says what the delivery brought, and then how the model does.

    Whatever goes wrong, the run is either as it was or has the whole task.
    """
    folder = RunFolder(run)
    was_absent, is_abandoned = not folder.path.exists(), False
    is_beginning = (folder.path / FIRST_DELIVERY).exists()  # a first `learn` is running in it, or was killed
    if not (folder.is_empty() or folder.finished_tasks() or folder.has_survey() or is_beginning):
        folder.refuse_missing_tasks()
        raise UserError(
            f"{folder.path} is not empty and holds no run. The run's folder comes first, then the images."
        )

    def checked() -> PlannedDelivery:
        if _is_new(folder):
            stored = method = _new_method(recipe, assignments)
        else:
            folder.refuse_missing_tasks()
            stored, method = _own_methods(folder, recipe, assignments, plugin_files)
        return plan_delivery(folder, stored, method, resolved_root(data), list(assignments), progress)

    if dry_run:
        return checked().summary()
    try:
        with folder.locked():
            is_new = _is_new(folder)
            try:
                add_task(planned := checked(), progress)
                return outcome(folder, planned.is_new) | planned.summary()
            finally:
                if is_new and not folder.finished_tasks():
                    (folder.path / RECIPE).unlink(missing_ok=True)
                (folder.path / FIRST_DELIVERY).unlink(missing_ok=True)
                is_abandoned = folder.is_empty()
    finally:
        if is_abandoned:  # only now, since Windows cannot delete a lock that is held
            with suppress(OSError):
                (folder.path / LOCK).unlink(missing_ok=True)
                if was_absent:
                    folder.path.rmdir()


def _is_new(folder: RunFolder) -> bool:
    return not (folder.finished_tasks() or folder.has_survey())


def _new_method(recipe: str | None, assignments: Sequence[str]) -> Method:
    loaded = load_recipe(recipe or DEFAULT_RECIPE, assignments)
    unused = {"data": {"root": None, "download": None}, "scenario.domains": None, "published": None}
    without_data = loaded.recipe.with_changes(unused)
    check_image_size(method := Method(without_data, loaded.places))
    return method


def _own_methods(
    folder: RunFolder, recipe: str | None, assignments: Sequence[str], files: Sequence[Path]
) -> tuple[Method, Method]:
    """The run's, and this delivery's.

    A command that repeats the run's recipe and settings is welcome. One that changes the model is not.
    """
    named = _new_method(recipe, assignments) if recipe else None
    own_files = (
        [Path(source.file) for source in named.plugins.sources.values() if source.file] if named else []
    )
    loaded = folder.recipe(["data.validation=0", *assignments], plugin_files=[*own_files, *files])
    method = Method(loaded.recipe, loaded.places)
    loaded = folder.recipe(plugin_files=[*own_files, *files])
    # Resolved anew, it also has the options that were added after it was stored.
    stored = Method(loaded.recipe, loaded.places)
    began_with = stored.recipe.model_dump(mode="json")
    # The shipped recipes have changed their plugins since format 1.
    may_differ = (
        (*FILLED_IN, "plugins") if recipe == DEFAULT_RECIPE and folder.began_in_format_1() else FILLED_IN
    )
    for each in filter(None, (method, named)):
        if changed := [
            key
            for key in changed_settings(began_with, each.recipe.model_dump(mode="json"))
            if not is_under(key, FREE_IN_EACH_DELIVERY + (may_differ if each is named else ()))
        ]:
            raise UserError(
                f"{folder.path} keeps the recipe that it began with, which differs in {some(changed, 8)}."
            )
    if method.recipe.data.root and not folder.metrics()["finished"]:
        raise UserError(
            f"{folder.path} has not finished its recipe's tasks. First run: clt resume {folder.path}"
        )
    return stored, method
