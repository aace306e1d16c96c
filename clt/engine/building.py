"""The one way in which a learner is made: to start, to fork, to resume and to evaluate."""

from collections.abc import Mapping

import torch
from torch import Tensor

from clt.engine.plan import Plan
from clt.engine.plugins import Plugins
from clt.errors import UserError
from clt.models.catalog import build_backbone
from clt.models.folding import channels_last
from clt.models.learner import Learner
from clt.randomness import Seeds
from clt.recipe.schema import Recipe

STATE_PREFIX = "state."


def build_learner(recipe: Recipe, plugins: Plugins, device: torch.device, download: bool = False) -> Learner:
    """A learner with no classes yet."""
    data = recipe.data
    assert data.image_size and data.mean and data.std
    Seeds((recipe.seed,)).seed_torch("model")
    learner = Learner(build_backbone(recipe.model, data.image_size, download), data.mean, data.std)
    plugins.call("build_model", learner=learner)
    return channels_last(learner.to(device))


def restore_learner(
    recipe: Recipe, plugins: Plugins, device: torch.device, classes: range, tensors: Mapping[str, Tensor]
) -> Learner:
    """`classes` are the labels that the saved task brought."""
    learner = build_learner(recipe, plugins, device)
    learner.head.grow(classes.start)
    learner.head.grow(len(classes))
    for key, tensor in tensors.items():
        if key.startswith(STATE_PREFIX):
            learner.state[key.removeprefix(STATE_PREFIX)] = torch.empty_like(tensor, device=device)
    try:
        learner.load_state_dict(tensors)
    except RuntimeError as error:
        raise UserError(f"The checkpoint does not fit the model of the run's recipe.yaml: {error}") from None
    return learner


def check_architecture(plan: Plan) -> Learner:
    """Builds each branch's model, since all must load the same weights. Returns one with every class."""
    distinct = {id(branch.plugins): branch for branches in plan.branches for branch in branches}
    learners = {b.name: build_learner(plan.recipe, b.plugins, torch.device("cpu")) for b in distinct.values()}
    shapes = [{key: tensor.shape for key, tensor in each.state_dict().items()} for each in learners.values()]
    if any(each != shapes[0] for each in shapes):
        raise UserError(
            f"The branches {' and '.join(learners)} have different architectures, but start each task from "
            "one model. Move the option that changes the model out of the branch's overrides."
        )
    learner = next(iter(learners.values()))
    learner.head.grow(len(plan.sequence.classes))
    return learner
