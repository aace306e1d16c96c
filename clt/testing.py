"""A conformance check for plugins, to be called from pytest."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image
from safetensors.torch import load_file

from clt.method.method import Method
from clt.recipe.loading import PLUGIN_FILE, build_recipe
from clt.recipe.reader import Layer
from clt.recipe.tree import merge
from clt.ui.progress import Progress, Status
from clt.workflows.promises import broken_promises
from clt.workflows.runs import start
from clt.workflows.stored import open_stored

RECIPE = {
    "device": "cpu",
    "data": {"image_size": 16},
    "scenario": {"increment": [4, 1, 3]},
    "model": {"backbone": "resnet8"},
    "train": {"epochs": 2, "batch_size": 16, "lr": 0.05},
    "memory": {"per_class": 3},
}


@contextmanager
def _one_thread() -> Iterator[None]:
    """Steps this small gain nothing from more, and on a busy machine threads mostly wait for each other."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(threads)


@_one_thread()
def check_plugins(
    plugins: Mapping[str, Any], folder: Path, settings: Mapping[str, Any] | None = None
) -> Path:
    """Raises unless the plugins train on uneven tasks with finite losses, resume exactly, and reload whole.

    `plugins` is as in a recipe, and `settings` changes other keys of the tiny one that is used. The work is
    done in `folder`, and the finished run's path is returned.
    """
    tree = merge(RECIPE, {"data.root": str(write_colours(folder / "data", "abcdefgh")), "plugins": plugins})
    loaded = build_recipe("conformance", [Layer(tree), Layer(merge({}, settings or {}))])
    for name in broken_promises(Method(loaded.recipe, loaded.places)):
        raise AssertionError(
            f"The plugin '{name}' changes task 0 in a way that its first_task_options do not declare. "
            "List the options that matter there, or remove the attribute."
        )
    whole = start(loaded, folder / "whole", Progress())
    stopper = _Stopper()
    while not (folder / "pieces" / whole.task_path(whole.finished_tasks() - 1).name).exists():
        with suppress(_Stop):
            start(loaded, folder / "pieces", stopper)

    for file in sorted(whole.path.glob("task-*/*.safetensors")):
        ours, theirs = load_file(file), load_file(folder / "pieces" / file.relative_to(whole.path))
        if unequal := [
            key
            for key in ours | theirs
            if not (key in ours and key in theirs and ours[key].equal(theirs[key]))
        ]:
            raise AssertionError(
                f"A resumed run differs from an undisturbed one in {file.parent.name}, {unequal[0]}. "
                "Keep what the plugin learns in `learner.state`, and draw from `seeds` or from torch."
            )
    files = [
        Path(options[PLUGIN_FILE]) for options in loaded.recipe.plugins.values() if PLUGIN_FILE in options
    ]
    again = open_stored(whole.path, None, None, "cpu", plugin_files=files).evaluate()
    if (stored := whole.metrics()["tasks"][-1]["by_task"]) != again["by_task"]:
        raise AssertionError(f"The run scored {stored}, but its files score {again['by_task']}.")
    return whole.path


def write_colours(
    root: Path,
    classes: Any,
    train: int = 12,
    test: int = 5,
    size: tuple[int, int] = (16, 16),
    suffix: str = "png",
    test_split: str = "test",
) -> Path:
    """Class folders in which each class is a colour under noise, so that a few steps can learn it."""
    rng = np.random.default_rng(0)
    for name in classes:
        colour = rng.uniform(30, 225, 3)
        for split, count in (("train", train), (test_split, test)):
            (root / split / name).mkdir(parents=True, exist_ok=True)
            for index in range(count):
                pixels = (colour + rng.normal(0, 25, (*size, 3))).clip(0, 255).astype(np.uint8)
                Image.fromarray(pixels).save(root / split / name / f"{index}.{suffix}")
    return root


class _Stop(Exception):
    pass


class _Stopper(Progress):
    """Stops the run after the first epoch of each phase."""

    def end_epoch(self, status: Status) -> None:
        if status.epoch == 0:
            raise _Stop
