"""Kirkpatrick et al., "Overcoming Catastrophic Forgetting in Neural Networks", PNAS 2017."""

import torch
from pydantic import NonNegativeFloat, PositiveFloat
from torch import Tensor

from clt.api import Learner, Phase, Plugin, Step, Task, flat_weights, hookimpl, importance_phase


class EWC(Plugin):
    """EWC: holds each backbone weight near its last task's value, as firmly as it mattered there."""

    roles = ("growth",)  # a weight needs a past to be held to
    first_task_options = ()
    not_online = "it measures the Fisher information in a second pass"

    weight: NonNegativeFloat = 8.0
    """Lambda, for the Fisher information of single images: PyCIL's 1,000 over its batch size."""
    cap: PositiveFloat = 0.0128
    """The most that one weight's Fisher information counts for, which keeps the descent stable."""

    @hookimpl
    def plan_phases(self, task: Task, learner: Learner, phases: list[Phase]) -> None:
        phases += [
            importance_phase(f"ewc_latest_{name}", task, learner, name, phases[0])
            for name in learner.backbones
        ]

    @hookimpl
    def train_step(self, step: Step) -> dict[str, Tensor]:
        if not step.can_drift:
            return {}
        name, state = step.stream.backbone, step.learner.state
        drift = flat_weights(step.learner.backbones[name]) - state[f"ewc_anchor_{name}"]
        return {"penalty": self.weight / 2 * drift.square() @ state[f"ewc_fisher_{name}"]}

    @hookimpl
    def after_task(self, learner: Learner) -> None:
        for name, backbone in learner.backbones.items():
            learner.state[f"ewc_latest_{name}"] = torch.zeros_like(flat_weights(backbone))

    @hookimpl
    def finish_task(self, task: Task, learner: Learner) -> None:
        state = learner.state
        for name, backbone in learner.backbones.items():
            fisher = state[f"ewc_latest_{name}"].clamp(max=self.cap)
            if task.old:
                fisher = torch.lerp(state[f"ewc_fisher_{name}"], fisher, task.taught_share)
            state[f"ewc_fisher_{name}"], state[f"ewc_anchor_{name}"] = fisher, flat_weights(backbone)
            del state[f"ewc_latest_{name}"]
