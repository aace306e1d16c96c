"""Checks a third party's `first_task_options`, by training a miniature task 0 with and without the plugin."""

import numpy as np
import torch

from clt.core.plugin import Plugin
from clt.core.task import Task
from clt.data.loader import Loader
from clt.errors import CltError
from clt.evaluation.inference import Inference
from clt.method.building import CPU, STATE_PREFIX
from clt.method.method import Method
from clt.recipe.schema import Recipe
from clt.runtime.device import Runtime
from clt.runtime.randomness import Seeds
from clt.store.checkpoint import Saver, TaskCheckpoint
from clt.store.tensors import digest
from clt.training.branch import BranchTrainer
from clt.training.context import TaskContext
from clt.ui.progress import Progress

CLASSES, IMAGES_PER_CLASS, EPOCHS = 3, 4, 2
HOOKS_THAT_TRAIN_NOTHING = {
    "open_data",
    "build_backbone",
    "grow_model",
    "select_exemplars",
    "classify",
    "open_log",
}


def broken_promises(method: Method) -> list[str]:
    """The plugins that change task 0 in a way that they do not declare."""
    return [
        name
        for name, plugin in method.plugins.by_name.items()
        if not method.plugins.sources[name].is_trusted(HOOKS_THAT_TRAIN_NOTHING)
        and plugin.first_task_options is not None
        and not _keeps_promise(method, name)
    ]


def _keeps_promise(method: Method, name: str) -> bool:
    declared = _as_declared(method.recipe, name, method.plugins.by_name[name])
    return declared == method.recipe or (_miniature(method.recipe) or "failed") == _miniature(declared)


def _as_declared(recipe: Recipe, name: str, plugin: Plugin) -> Recipe:
    """With the options that it does not declare at their defaults, or without it if it declares none."""
    declared, fields = plugin.first_task_options or (), type(plugin).model_fields
    undeclared = {key for key in fields if key not in declared and not fields[key].is_required()}
    plugins = {
        each: {key: value for key, value in options.items() if each != name or key not in undeclared}
        for each, options in recipe.plugins.items()
        if each != name or declared
    }
    return recipe.model_copy(update={"plugins": plugins})


def _miniature(recipe: Recipe) -> str | None:
    """A hash of the weights after a few steps on noise, or None if the recipe cannot train so."""
    rng, labels = np.random.default_rng(0), np.arange(CLASSES).repeat(IMAGES_PER_CLASS)
    schedule = {"epochs": min(EPOCHS, recipe.train.first_task.epochs), "batch_size": len(labels)}
    runtime = Runtime(CPU, torch.float32, compiled=False, workers=0, micro_batch=None)
    try:
        method = Method(recipe.with_changes({"train.first_task": schedule}), {})
        loader = Loader(method.recipe.data, CPU, 0, len(labels))
        images = rng.integers(256, size=(len(labels), loader.size, loader.size, 3), dtype=np.uint8)
        samples, new = loader.samples(list(images), labels), range(CLASSES)
        features = Inference(loader, runtime).mean_features
        task = Task(0, range(0), new, list(map(str, new)), samples, IMAGES_PER_CLASS, Seeds((0,)), features)
        context = TaskContext(
            method=method,
            runtime=runtime,
            loader=loader,
            progress=Progress(),
            task=task,
            head_rows=[new],
            previous=None,
            base=None,
            checkpoint=TaskCheckpoint(0),
            saver=Saver(None, 0),
            log_epoch=lambda _: None,
        )
        tensors = BranchTrainer(context, method.branches(0)[0]).run().tensors
    except CltError:
        return None
    return digest({key: each for key, each in tensors.items() if not key.startswith(STATE_PREFIX)})
