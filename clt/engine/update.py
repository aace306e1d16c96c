"""One training step: every stream's losses, and the descent."""

import torch
from torch import Tensor

from clt.data.batch import Batch
from clt.engine.lanes import Lanes
from clt.engine.optimizer import Optimizer, set_trainable
from clt.engine.phase import Phase
from clt.engine.plugins import Plugins
from clt.engine.runtime import Runtime
from clt.engine.step import Step
from clt.engine.task import Task
from clt.models.backbone import Encoding
from clt.models.folding import frozen_copy
from clt.models.learner import Learner, Output

CLASSIFICATION = "classification"


class Update:
    def __init__(
        self,
        task: Task,
        phase: Phase,
        learner: Learner,
        teacher: Learner | None,
        plugins: Plugins,
        runtime: Runtime,
    ) -> None:
        self.task = task
        self.phase = phase
        self.learner = learner
        self.teacher = teacher
        self.plugins = plugins
        self.runtime = runtime
        set_trainable(learner, phase)
        self.optimizer = Optimizer(learner, phase)
        frozen = [backbone for backbone in learner.backbones.values() if not backbone.training]
        self.stand_ins = {backbone: frozen_copy(backbone, runtime.dtype) for backbone in frozen}
        self.graphed = runtime.device.type == "cuda" and plugins.capturable
        self.lanes = Lanes() if self.graphed else None
        self.names: list[str] = []
        """The terms of the latest step."""

    def __call__(self, batches: list[Batch]) -> Tensor:
        """Takes one batch for each stream, and returns the weighted terms."""
        if self.lanes:
            self.lanes.begin_step()
        steps: dict[str, Step] = {}
        for stream, batch in zip(self.phase.streams, batches, strict=True):
            steps[stream.backbone] = Step(
                self.task, stream, batch, self.learner, steps, self.teacher, self._forward
            )
        terms = {
            f"{name}/{term}" if len(steps) > 1 else term: step.stream.weight * loss
            for name, step in steps.items()
            for term, loss in self._losses(step).items()
        }
        steps.clear()  # they refer to each other, which would keep their activations until a collection
        self.names = list(terms)
        losses = torch.stack([loss.reshape(()) for loss in terms.values()])
        if losses.requires_grad:  # a phase may only measure
            self.optimizer.descend(losses.sum())
        return losses.detach()

    def _losses(self, step: Step) -> dict[str, Tensor]:
        if self.phase.losses:
            return self.phase.losses(step)
        classification = self.plugins.call("classification_loss", step=step)
        losses = {CLASSIFICATION: step.cross_entropy() if classification is None else classification}
        for plugin, terms in self.plugins.call_each("train_step", step=step).items():
            losses |= {f"{plugin}.{term}": loss for term, loss in (terms or {}).items()}
        return losses

    def _forward(self, learner: Learner, name: str, images: Tensor) -> Output:
        backbone = learner.backbones[name]

        def encode() -> Encoding:
            return self.runtime.encode_step(
                self.stand_ins.get(backbone, backbone), learner.normalised(images)
            )

        return learner.classify(self.lanes.run(backbone, encode) if self.lanes else encode())
