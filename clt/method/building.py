"""The one way in which a learner is made: to start, to fork, to resume, to evaluate and to predict."""

import fnmatch
from collections.abc import Iterable, Mapping, Sequence
from itertools import accumulate

import torch
from torch import Tensor

from clt.errors import CltError, UserError
from clt.method.method import Method
from clt.method.plugins import Plugins
from clt.models.backbone import Backbone
from clt.models.catalog import build_backbone, usual_size
from clt.models.folding import channels_last
from clt.models.learner import Learner
from clt.runtime.randomness import Seeds

STATE_PREFIX, PARTS_PREFIX = "state.", "parts."
CPU = torch.device("cpu")


def build_learner(method: Method, plugins: Plugins, device: torch.device, download: bool = False) -> Learner:
    """A learner with no classes yet."""
    data, model = method.recipe.data, method.recipe.model
    assert data.image_size and data.mean and data.std
    Seeds((method.recipe.seed,)).seed_torch("model")
    backbone = method.provided_backbone(model.backbone, data.image_size)
    learner = Learner(backbone or build_backbone(model, data.image_size, download), data.mean, data.std)
    plugins.call("build_model", learner=learner)
    return channels_last(learner.to(device))


def grow_learner(learner: Learner, plugins: Plugins, classes: int, task: int) -> None:
    """Adds classes to the head, and whatever the plugins add in this task."""
    learner.head.grow(classes)
    if task:
        plugins.call("grow_model", learner=learner, task_index=task)
    channels_last(learner.to(learner.mean.device))


def shaped_learner(method: Method, plugins: Plugins, device: torch.device, tasks: Sequence[range]) -> Learner:
    """With the architecture that it has in the last of these tasks."""
    learner = build_learner(method, plugins, device)
    # Only a plugin that grows the model can tell how the earlier classes were divided.
    for index in range(len(tasks) - 1) if plugins.implements("grow_model") else ():
        grow_learner(learner, plugins, len(tasks[index]), index)
    if earlier := tasks[-1].start - len(learner.head.weight):
        learner.head.grow(earlier)
    grow_learner(learner, plugins, len(tasks[-1]), len(tasks) - 1)
    return learner


def restore_learner(
    method: Method,
    plugins: Plugins,
    device: torch.device,
    tasks: Sequence[range],
    tensors: Mapping[str, Tensor],
) -> Learner:
    """Without the parts that only train: those that `before_task` made, and those that a plugin dropped."""
    learner = shaped_learner(method, plugins, device, tasks)
    drop_parts(learner, load_tensors(learner, tensors))
    return learner


def drop_parts(learner: Learner, names: Iterable[str]) -> None:
    for name in names:
        del learner.parts[name]


def parts_in(keys: Iterable[str]) -> set[str]:
    return {key.split(".")[1] for key in keys if key.startswith(PARTS_PREFIX)}


def load_tensors(learner: Learner, tensors: Mapping[str, Tensor]) -> set[str]:
    """Returns the learner's parts that the tensors lack, which stay as they are."""
    own = learner.state_dict()
    lacking, unknown = parts_in(own) - parts_in(tensors), parts_in(tensors) - parts_in(own)
    tensors = {key: each for key, each in tensors.items() if not parts_in([key]) & unknown}
    tensors |= {key: each for key, each in own.items() if parts_in([key]) & lacking}
    for key in own.keys() - tensors.keys():
        if key.startswith(STATE_PREFIX):
            del learner.state[key.removeprefix(STATE_PREFIX)]
    for key, tensor in tensors.items():
        if key.startswith(STATE_PREFIX):
            learner.state[key.removeprefix(STATE_PREFIX)] = torch.empty_like(tensor)
    try:
        learner.load_state_dict(tensors)
    except RuntimeError as error:
        raise UserError(
            "The checkpoint does not fit the model of the run's recipe.yaml.", *str(error).splitlines()
        ) from None
    return lacking


def check_architecture(method: Method, tasks: Sequence[range]) -> Learner:
    """Builds each branch's last model, since all must load the same weights. Returns one of them."""
    check_image_size(method)
    branches = [branch for index in range(len(tasks)) for branch in method.branches(index)]
    distinct = {id(branch.plugins): branch for branch in branches}.values()
    learners = [shaped_learner(method, branch.plugins, CPU, tasks) for branch in distinct]
    shapes = [{key: tensor.shape for key, tensor in each.state_dict().items()} for each in learners]
    if any(each != shapes[0] for each in shapes):
        raise UserError(
            f"The branches {' and '.join(branch.name for branch in distinct)} differ in architecture, "
            "but start each task from one model. Move the option that changes it out of their overrides."
        )
    return learners[0]


def check_image_size(method: Method) -> None:
    """Some backbones take only multiples of a size, and others shrink a small image to nothing."""
    model, size = method.recipe.model, method.recipe.data.image_size or 0
    if method.provided_backbone(model.backbone, size) or size == (usual := usual_size(model)):
        return
    if failure := _failure_at(size, build_backbone(model, size, False)):
        adapted = build_learner(method, method.plugins, CPU).backbones  # a plugin may resize the images
        if any(_failure_at(size, each) for each in adapted.values()):
            problem = f"data.image_size is {size}, which '{model.backbone}' cannot take."
            raise UserError(f"{problem} Its usual size is {usual}.", failure)


@torch.no_grad()
def _failure_at(size: int, backbone: Backbone) -> str | None:
    try:
        backbone.eval()(torch.zeros(1, 3, size, size))
    except (RuntimeError, AssertionError) as error:
        return str(error)
    return None


def count_parameters(learner: Learner) -> int:
    return sum(parameter.numel() for parameter in learner.parameters())


def class_rows(learner: Learner, plugins: Plugins) -> dict[str, int]:
    """The tensors that have a row for each class, with the head's row that each starts at."""
    rows, classes = dict[str, int](), len(learner.head.weight)
    for names in learner.head.per_class:
        starts = accumulate((len(getattr(learner.head, name)) for name in names), initial=0)
        rows |= {f"head.{name}": start for name, start in zip(names, starts, strict=False)}
    state = learner.state.state_dict()
    for plugin, settings in plugins.by_name.items():
        for name in (name for pattern in settings.per_class for name in fnmatch.filter(state, pattern)):
            if state[name].shape[:1] != (classes,):
                raise CltError(
                    f"The plugin '{plugin}' lists '{name}' in per_class, but its shape is "
                    f"{tuple(state[name].shape)} and there are {classes} classes."
                )
            rows[STATE_PREFIX + name] = 0
    return rows
