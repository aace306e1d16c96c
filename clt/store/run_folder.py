"""A run's folder: its recipe, its finished tasks and its results."""

import itertools
import json
import shutil
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from clt.errors import UserError
from clt.recipe.loading import LoadedRecipe, dump_recipe, load_recipe
from clt.recipe.reader import read_document
from clt.recipe.schema import Recipe
from clt.recipe.tree import differences
from clt.report.metrics import summarise
from clt.store.files import UNFINISHED, json_bytes, write_atomically
from clt.store.manifest import Manifest
from clt.store.rolling import Rolling
from clt.store.task_folder import METRICS, Exemplars, Models, TaskFolder

RUNS = Path("runs")
RECIPE, ROLLING, LOCK = "recipe.yaml", "rolling.safetensors", ".lock"
LOCK_SECONDS = 6
"""A killed run's workers hold its lock for up to five seconds more."""


class RunFolder:
    def __init__(self, path: Path) -> None:
        self.path = path.expanduser().resolve()

    @classmethod
    def named_after(cls, name: str) -> "RunFolder":
        """Makes a new folder under ./runs."""
        stem = f"{name}-{time.strftime('%Y%m%d-%H%M%S')}"
        for suffix in itertools.chain([""], (f"-{number}" for number in itertools.count(2))):
            try:
                (RUNS / (stem + suffix)).mkdir(parents=True)
            except FileExistsError:
                continue
            break
        return cls(RUNS / (stem + suffix))

    @classmethod
    def existing(cls, path: Path | None) -> "RunFolder":
        """Without a path, the run under ./runs that was started last."""
        if path is not None and (path.expanduser() / RECIPE).is_file():
            return cls(path)
        recipes = sorted(RUNS.glob(f"*/{RECIPE}"), key=lambda recipe: recipe.stat().st_mtime_ns, reverse=True)
        if path is None and recipes:
            return cls(recipes[0].parent)
        if path is None:
            raise UserError("There is no run under ./runs. Name a run's folder, or start one with `clt run`.")
        known = ", ".join(str(recipe.parent) for recipe in recipes[:10]) or "none"
        raise UserError(f"{path} is not a run's folder: it has no {RECIPE}. Runs under ./runs: {known}.")

    @contextmanager
    def locked(self) -> Iterator[None]:
        self.path.mkdir(parents=True, exist_ok=True)
        try:
            lock = FileLock(self.path / LOCK).acquire(LOCK_SECONDS)
        except Timeout:
            raise UserError(f"Another process is training in {self.path}. Wait for it, or stop it.") from None
        with lock:
            yield

    def is_empty(self) -> bool:
        if not self.path.is_dir():
            return not self.path.exists()
        return all(entry.name in (LOCK, RECIPE + UNFINISHED) for entry in self.path.iterdir())

    def check_usable_for(self, recipe: Recipe, tasks: int) -> None:
        """`clt run` may fill an empty folder, or continue an unfinished run of the same recipe."""
        if self.is_empty():
            return
        if not (self.path / RECIPE).is_file():
            raise UserError(f"{self.path} is not empty and holds no run. Choose another --out.")
        stored, wanted = (self.path / RECIPE).read_bytes(), dump_recipe(recipe).encode()
        stored_tree, wanted_tree = (
            read_document(text, str(self.path / RECIPE)).tree for text in (stored, wanted)
        )
        if changed := differences(stored_tree, wanted_tree):
            raise UserError(
                f"{self.path} holds a run of another recipe, which differs in {', '.join(changed[:8])}. "
                f"Choose another --out, or continue that run with: clt resume {self.path}"
            )
        if self.finished_tasks() == tasks:
            raise UserError(f"{self.path} holds this run, finished. Choose another --out to train it again.")

    def write_recipe(self, recipe: Recipe) -> None:
        write_atomically(self.path / RECIPE, dump_recipe(recipe).encode())

    def recipe(self, assignments: Sequence[str] = (), data: Path | None = None) -> LoadedRecipe:
        return load_recipe(str(self.path / RECIPE), assignments, data)

    def finished_tasks(self) -> int:
        return next(index for index in itertools.count() if not self._task_path(index).is_dir())

    def task(self, index: int) -> TaskFolder:
        return TaskFolder(self._task_path(index))

    def rolling(self, index: int) -> Rolling:
        return Rolling.open(self.path / ROLLING, index)

    def add_task(
        self, manifest: Manifest, models: Models, exemplars: Exemplars, metrics: Any, history: Any
    ) -> TaskFolder:
        saved = TaskFolder.write(
            self._task_path(manifest.task), manifest, models, exemplars, metrics, history
        )
        (self.path / ROLLING).unlink(missing_ok=True)
        return saved

    def copy_tasks(self, source: "RunFolder", count: int) -> None:
        for index in range(count):
            staged = self.path / f".copy{UNFINISHED}"
            shutil.copytree(source._task_path(index), staged)
            staged.rename(self._task_path(index))
        if count == source.finished_tasks() and (source.path / ROLLING).exists():
            write_atomically(self.path / ROLLING, (source.path / ROLLING).read_bytes())

    def write_metrics(self, results: list[dict[str, Any]], tasks: int) -> None:
        write_atomically(
            self.path / METRICS, json_bytes(summarise(results) | {"finished": len(results) == tasks})
        )

    def metrics(self) -> dict[str, Any]:
        return json.loads((self.path / METRICS).read_bytes())

    def _task_path(self, index: int) -> Path:
        return self.path / f"task-{index:03d}"
