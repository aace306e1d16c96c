"""What a phase trains, at which rate, and the optimizer's part of a checkpoint."""

import json
import math
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import torch
from torch import Tensor, nn

from clt.core.phase import Part, Phase
from clt.models.learner import Learner
from clt.recipe.registry import Registry
from clt.recipe.schema import Schedule

OPTIMIZERS = Registry[Callable[[list[dict[str, Any]], Schedule], torch.optim.Optimizer]]("optimizer")
SCHEDULES = Registry[Callable[[Schedule, int, float], float]]("schedule")
OTHER_VALUES = "json"


def learning_rate(schedule: Schedule, epoch: int, done: float) -> float:
    """`done` is the share of the phase that is over, at the middle of this step."""
    factor = SCHEDULES[schedule.schedule](schedule, epoch, done)
    return schedule.lr * factor * (min(1, done / schedule.warmup) if schedule.warmup else 1)


def trainable_parameters(learner: Learner, phase: Phase) -> set[nn.Parameter]:
    frozen = _parameters(phase.frozen) | learner.locked()
    return _parameters(phase.trainable) - (frozen - _parameters(phase.thawed))


def untrained_tensors(learner: Learner, module: nn.Module, phases: Iterable[Phase]) -> dict[str, Tensor]:
    """The state of the layers that none of the phases trains."""
    active = (phase for phase in phases if phase.schedule.epochs)
    learning = [each for phase in active for each in (phase, phase.interlude) if each and each.learns]
    trained = set().union(*(trainable_parameters(learner, phase) for phase in learning))
    layers = {name.rpartition(".")[0] for name, each in module.named_parameters() if each in trained}
    return {name: each for name, each in module.state_dict().items() if name.rpartition(".")[0] not in layers}


def set_trainable(learner: Learner, phase: Phase) -> None:
    """A module with nothing to train goes into evaluation mode, so that its statistics stay too."""
    trainable = trainable_parameters(learner, phase)
    for parameter in learner.parameters():
        parameter.requires_grad_(parameter in trainable and parameter.numel() > 0)
    learner.train()
    for module in learner.modules():
        flags = [parameter.requires_grad for parameter in module.parameters()]
        if flags and not any(flags):
            module.eval()


class Optimizer:
    def __init__(self, learner: Learner, phase: Phase) -> None:
        self.schedule = schedule = phase.schedule
        self.parameters = {name: each for name, each in learner.named_parameters() if each.requires_grad}
        self.rate = math.nan
        groups: dict[tuple[float, float], list[nn.Parameter]] = {}
        factors = [(_parameters([part]), factor) for part, factor in phase.lr_factors]
        for name, parameter in self.parameters.items():
            factor = math.prod(factor for members, factor in factors if parameter in members)
            is_vector = parameter.ndim < 2 or name.endswith(("pos_embed", "_token"))
            decay = 0 if is_vector and not schedule.decay_vectors else schedule.weight_decay
            groups.setdefault((factor, decay), []).append(parameter)
        settings = [
            {"params": members, "factor": factor, "weight_decay": decay, "lr": schedule.lr * factor}
            for (factor, decay), members in groups.items()
        ]
        self.inner = OPTIMIZERS[schedule.optimizer](settings, schedule)
        self.capturable = any(self.inner.defaults.get(flag) for flag in ("fused", "capturable"))
        """Whether its steps may be replayed as a CUDA graph, by torch's own flags."""
        for group in self.inner.param_groups if self.capturable and learner.mean.is_cuda else ():
            group["lr"] = learner.mean.new_zeros(())  # a graph would keep a number's first value
        self.first_groups = [dict(group) for group in self.inner.param_groups]

    def set_rate(self, rate: float) -> None:
        if rate == self.rate:
            return
        self.rate = rate
        for group in self.inner.param_groups:
            if isinstance(group["lr"], Tensor):
                group["lr"].fill_(rate * group["factor"])
            else:
                group["lr"] = rate * group["factor"]

    def descend(self, loss: Tensor) -> None:
        self.inner.zero_grad()
        loss.backward()
        if self.schedule.clip_norm:
            nn.utils.clip_grad_norm_(self.parameters.values(), self.schedule.clip_norm)
        self.inner.step()

    def tensors(self) -> dict[str, Tensor]:
        """Its state, as OWNER:KEY. An owner is a parameter or a group. What is no tensor goes into JSON."""
        state = {name: self.inner.state.get(each, {}) for name, each in self.parameters.items()}
        for index, (now, first) in enumerate(zip(self.inner.param_groups, self.first_groups, strict=True)):
            changed = (key for key in now.keys() - {"lr"} if now[key] is not first.get(key))
            state[f"#{index}"] = {key: now[key] for key in changed}
        values = {f"{owner}:{key}": value for owner, each in state.items() for key, value in each.items()}
        tensors = {name: value for name, value in values.items() if isinstance(value, Tensor)}
        if others := {name: value for name, value in values.items() if name not in tensors}:
            tensors[OTHER_VALUES] = torch.tensor(list(json.dumps(others).encode()), dtype=torch.uint8)
        return tensors

    def load(self, tensors: Mapping[str, Tensor]) -> None:
        values = dict(tensors)
        if OTHER_VALUES in values:
            values |= json.loads(bytes(values.pop(OTHER_VALUES).tolist()))
        for qualified, value in values.items():
            owner, key = qualified.split(":")
            if owner.startswith("#"):
                self.inner.param_groups[int(owner[1:])][key] = value
                continue
            parameter = self.parameters[owner]
            if isinstance(value, Tensor):
                # Fused updates need each buffer laid out like its parameter; others count steps on the CPU.
                like = parameter if value.shape == parameter.shape else value
                device = value.device if key == "step" and not self.capturable else parameter.device
                value = torch.empty_like(like, dtype=value.dtype, device=device).copy_(value)
            self.inner.state[parameter][key] = value


def _parameters(parts: Iterable[Part]) -> set[nn.Parameter]:
    return {each for part in parts for each in (part.parameters() if isinstance(part, nn.Module) else [part])}
