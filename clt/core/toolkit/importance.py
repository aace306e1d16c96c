"""How much each weight matters to what has been learned (Kirkpatrick et al., 2017)."""

import torch
from torch import Tensor, nn

from clt.core.phase import Phase
from clt.core.step import Step, Stream
from clt.core.task import Task
from clt.core.toolkit.adapting import added_layers
from clt.models.learner import Learner
from clt.recipe.schema import Schedule


def flat_weights(module: nn.Module) -> Tensor:
    return torch.cat([parameter.flatten() for parameter in _changing(module).parameters()])


def _changing(backbone: nn.Module) -> nn.Module:
    """Under adapters nothing else ever changes."""
    return added_layers(backbone) or backbone


def importance_phase(key: str, task: Task, learner: Learner, backbone: str, main: Phase) -> Phase:
    """A pass over the task that adds the diagonal of the Fisher information to `learner.state[key]`."""
    network = learner.backbones[backbone]

    def measure(step: Step) -> dict[str, Tensor]:
        loss, size = step.cross_entropy(step.observe(backbone, gradients=True).logits), len(step.batch.labels)
        # A batch's mean gradient, squared and times the batch size, estimates one image's.
        steps = -(-len(task.samples) // size)
        learner.state[key].add_(step.gradient(loss, _changing(network)).square(), alpha=size / steps)
        return {"classification": loss.detach()}

    schedule = Schedule(epochs=1, batch_size=main.schedule.batch_size)
    return Phase(
        key, schedule, [Stream(backbone, losses=measure)], [network], [], corrective=True, learns=False
    )
