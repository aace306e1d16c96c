"""A run's folder: its recipe, its finished tasks and its results."""

import hashlib
import json
import re
import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from clt.data.summary import Survey
from clt.errors import UserError, some
from clt.recipe.loading import PLUGIN_FILE, LoadedRecipe, build_recipe, dump_recipe, overrides
from clt.recipe.protocol import changed_settings
from clt.recipe.reader import Layer, read_document, read_file
from clt.recipe.schema import Recipe
from clt.recipe.tree import Tree, flattened, merge
from clt.store import migration
from clt.store.files import UNFINISHED, json_bytes, read_record, sha256, write_atomically
from clt.store.folder import RECIPE, SURVEY, SWEEP, Folder, find_folder
from clt.store.image_record import IMAGES, ImageRecord, Part
from clt.store.task_record import METRICS, TaskRecord, advice_for_damage, task_name

if TYPE_CHECKING:
    from clt.store.task_folder import TaskFolder

CHECKPOINT = "rolling.safetensors"
REMOTE_MODEL = re.compile(r"hf[-_]hub:|local-dir:", re.IGNORECASE)
MOST_TASKS_INDENTED = 30
"""Indenting is ten times as slow, and the accuracy matrix grows with the square of the tasks."""


class RunFolder(Folder):
    @classmethod
    def existing(cls, path: Path | None) -> "RunFolder":
        found = find_folder(path)
        if (found / SWEEP).is_file():
            members = [str(recipe.parent) for recipe in sorted(found.glob(f"*/*/{RECIPE}"))]
            raise UserError(f"{found} is a sweep. Name one of its runs: {some(members) or 'none has begun'}.")
        return cls(found)

    def has_recipe(self) -> bool:
        return (self.path / RECIPE).is_file()

    def write_recipe(self, recipe: Recipe) -> None:
        write_atomically(self.path / RECIPE, dump_recipe(recipe).encode())

    def settings(self) -> Tree:
        return migration.upgraded_settings(read_file(self.path / RECIPE).tree)

    def recipe(
        self, assignments: Sequence[str] = (), data: Path | None = None, plugin_files: Sequence[Path] = ()
    ) -> LoadedRecipe:
        """A stored recipe may be anyone's: it extends nothing, downloads no data and names no code to run."""
        stored = read_file(self.path / RECIPE)
        safe = Layer({"data": {"download": None}, "plugins": _vouched_for(stored.tree, plugin_files)})
        layers = [Layer(migration.upgraded_settings(stored.tree), stored.places), safe]
        self._refuse_edits(build_recipe(self.path.name, layers).recipe)
        return build_recipe(self.path.name, [*layers, *overrides(assignments, data)])

    def _refuse_edits(self, recipe: Recipe) -> None:
        if REMOTE_MODEL.match(recipe.model.backbone) and not recipe.model.architecture:
            raise UserError(
                f"Unknown backbone '{recipe.model.backbone}': the run lacks its model.architecture."
            )
        try:
            manifest = self.record(0).manifest
        except UserError:
            return  # there is no task yet, or whatever needs it will name the damage
        now = flattened(recipe.model_dump(mode="json"))
        then = manifest.settings | {f"data.{key}": value for key, value in manifest.preprocessing.items()}
        for key in (key for key in then if now.get(key) not in (None, then[key]) and then[key] is not None):
            raise UserError(
                f"{self.path / RECIPE} has been edited: {key} is {json.dumps(now[key])}, "
                f"but the run was trained with {json.dumps(then[key])}. Change it back."
            )

    def differences_from(self, recipe: Recipe) -> list[str]:
        """The keys in which the stored recipe is another experiment."""
        wanted = read_document(dump_recipe(recipe).encode(), "the recipe").tree
        stored = self.settings()
        if not wanted["data"]["white_level"]:  # it is left to the data
            wanted["data"]["white_level"] = stored.get("data", {}).get("white_level")
        # An option that a plugin has gained since the run began is no difference.
        gained = {
            "model": wanted["model"],
            "plugins": {name: wanted["plugins"].get(name, {}) for name in stored.get("plugins", {})},
        }
        return changed_settings(merge(gained, stored), wanted)

    def has_survey(self) -> bool:
        """Whether it began with a recipe's data, and not with `clt learn`."""
        return (self.path / SURVEY).exists()

    def began_in_format_1(self) -> bool:
        return bool(self.finished_tasks()) and self.record(0).manifest.format == 1

    def survey(self) -> Survey | None:
        if not (self.path / SURVEY).exists() and not self.finished_tasks():
            return None
        return read_record(self.path / SURVEY, Survey.model_validate, "Restore it, or start a new run.")

    def write_survey(self, survey: Survey, record: bytes) -> None:
        for name, content in survey_files(survey, record):
            write_atomically(self.path / name, content)

    def images(self, tasks: Sequence[TaskRecord] = ()) -> ImageRecord:
        """The recipe's images, of unfinished tasks too, and then these tasks' deliveries, or all."""
        tasks, parts = tasks or self.records(), list[Part]()
        survey = self.survey() if self.has_survey() else None
        if survey and survey.record:
            if not (self.path / IMAGES).is_file() or sha256(self.path / IMAGES) != survey.record:
                raise UserError(f"{self.path / IMAGES} is missing, cut short or altered. Restore it.")
            parts.append(self.path / IMAGES)
        elif survey:
            parts.append(migration.surveyed_images(survey, self.settings()))
        for task in tasks:
            if delivery := task.manifest.delivery:
                parts.append(migration.delivered_images(task.verified(delivery.record), task.manifest.task))
        return ImageRecord(parts)

    def finished_tasks(self) -> int:
        """One more than the last task's number. An earlier folder that is missing counts as damaged."""
        return max(
            (int(each.name[5:]) + 1 for each in self.path.glob("task-*") if each.name[5:].isdecimal()),
            default=0,
        )

    def finished_task(self, index: int | None) -> int:
        """Checks a task's number. By default, the last."""
        if not (count := self.finished_tasks()):
            raise UserError(f"{self.path} has no finished task yet. Continue it with: clt resume {self.path}")
        if index is None:
            self.refuse_missing_tasks()
        elif not 0 <= index < count:
            raise UserError(f"This run has no finished task {index}. Valid choices: 0 to {count - 1}.")
        return count - 1 if index is None else index

    def refuse_missing_tasks(self) -> None:
        """The last folders leave no gap when they go, but metrics.json remembers them."""
        try:
            recorded = len(self.metrics()["tasks"])
        except UserError:
            return  # `resume` writes a damaged one again
        if recorded > (count := self.finished_tasks()):
            raise UserError(f"{self.task_path(count)} is missing. {advice_for_damage(self.task_path(count))}")

    def task_path(self, index: int) -> Path:
        return self.path / task_name(index)

    def record(self, index: int) -> TaskRecord:
        return TaskRecord(self.task_path(index))

    def records(self) -> list[TaskRecord]:
        return [self.record(index) for index in range(self.finished_tasks())]

    def task(self, index: int) -> "TaskFolder":
        from clt.store.task_folder import TaskFolder  # a report needs no torch

        return TaskFolder(self.task_path(index))

    def copy_tasks(self, source: "RunFolder", count: int) -> None:
        for index in range(count):
            source.record(index).verify_all()
            staged = self.path / f".copy{UNFINISHED}"
            shutil.rmtree(staged, ignore_errors=True)
            shutil.copytree(source.task_path(index), staged)
            staged.rename(self.task_path(index))

    def write_metrics(self, summary: dict[str, Any]) -> None:
        write_atomically(self.path / METRICS, metrics_file(summary))

    def metrics(self) -> dict[str, Any]:
        if not (self.path / METRICS).exists():
            figures = dict.fromkeys(["average_incremental_accuracy", "forgetting"])
            return figures | {"tasks": [], "accuracy_matrix": [], "finished": False}
        try:
            metrics = json.loads((self.path / METRICS).read_bytes())
            return metrics | {
                "finished": metrics["finished"] and len(metrics["tasks"]) <= self.finished_tasks()
            }
        except (ValueError, KeyError, TypeError):
            raise UserError(
                f"{self.path / METRICS} is damaged. `clt resume {self.path}` writes it again."
            ) from None


def survey_files(survey: Survey, record: bytes) -> list[tuple[str, bytes]]:
    fields = survey.model_dump() | {"record": hashlib.sha256(record).hexdigest()}
    return [(IMAGES, record), (SURVEY, json_bytes(fields))]


def metrics_file(summary: dict[str, Any]) -> bytes:
    return json_bytes(summary, 1 if len(summary["tasks"]) <= MOST_TASKS_INDENTED else None)


def _vouched_for(stored: Tree, files: Sequence[Path]) -> Tree:
    """Points each plugin that came from a file at the user's file of the same name."""
    named, plugins, changes = {file.name: file for file in files}, stored.get("plugins"), {}
    for plugin, options in plugins.items() if isinstance(plugins, dict) else ():
        if isinstance(options, dict) and PLUGIN_FILE in options:
            path = Path(str(options[PLUGIN_FILE]))
            if path.name not in named:
                raise UserError(
                    f"The run's plugin '{plugin}' is the Python file {path}, and clt runs no code that "
                    f"a stored run names. If you trust the file, name it yourself: --plugin {path}"
                )
            changes[plugin] = {PLUGIN_FILE: str(named[path.name])}
    return changes
