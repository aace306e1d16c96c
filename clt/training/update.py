"""One training step: every stream's losses, and the descent."""

import warnings
from collections.abc import Callable, Mapping

import torch
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel

from clt.core.phase import Phase
from clt.core.step import Step
from clt.data.batch import Batch
from clt.errors import CltError
from clt.method.plugins import Plugins
from clt.models.backbone import Encoding
from clt.models.folding import frozen_copy
from clt.models.learner import Learner, Output
from clt.runtime import distributed
from clt.training.context import TaskContext
from clt.training.lanes import Lanes
from clt.training.optimizer import Optimizer, set_trainable
from clt.training.pieces import encode_in_pieces

CLASSIFICATION = "classification"


class Update:
    def __init__(
        self,
        context: TaskContext,
        plugins: Plugins,
        phase: Phase,
        learner: Learner,
        teacher: Learner | None,
        may_graph: bool = True,
    ) -> None:
        self.task = context.task
        self.phase = phase
        self.learner = learner
        self.teacher = teacher
        self.plugins = plugins
        self.runtime = runtime = context.runtime
        set_trainable(learner, phase)
        self.optimizer = Optimizer(learner, phase)
        frozen = [backbone for backbone in learner.backbones.values() if not backbone.training]
        self.stand_ins = {backbone: frozen_copy(backbone, runtime.dtype) for backbone in frozen}
        may_graph = may_graph and runtime.can_graph and self.optimizer.capturable
        uncapturable = plugins.uncapturable if may_graph else []
        for name in uncapturable:
            context.progress.note(f"Steps run without a CUDA graph: '{name}' lacks `capturable = True`.")
        self.lanes = Lanes() if may_graph and not uncapturable else None
        """Set if steps are to be replayed as a CUDA graph."""
        self.shared: nn.Module | None = None
        if distributed.count() > 1 and phase.learns:
            # A 1 x 1 kernel's strides mean nothing, but DDP compares them.
            warnings.filterwarnings("ignore", "Grad strides do not match")
            self.shared = DistributedDataParallel(
                _Trained(self.optimizer.parameters), find_unused_parameters=True, gradient_as_bucket_view=True
            )
        self.names: list[str] = []
        """The terms of the latest step."""

    def __call__(self, batches: list[Batch]) -> Tensor:
        """Takes one batch for each stream, and returns the weighted terms."""
        losses = self.shared(lambda: self._terms(batches)) if self.shared else self._terms(batches)
        if self.phase.learns:
            self.optimizer.descend(losses.sum())
            with torch.no_grad():
                for constrain in self.phase.constraints:
                    constrain()
        return losses.detach()

    def _terms(self, batches: list[Batch]) -> Tensor:
        if self.lanes:
            self.lanes.begin_step()
        steps: dict[str, Step] = {}
        for stream, batch in zip(self.phase.streams, batches, strict=True):
            steps[stream.name] = Step(
                self.task,
                stream,
                batch,
                self.learner,
                steps,
                self.teacher,
                self._forward,
                self.phase.schedule.label_smoothing,
            )
        terms = {
            f"{name}/{term}" if len(steps) > 1 else term: step.stream.weight * _checked(term, loss)
            for name, step in steps.items()
            for term, loss in self._losses(step).items()
        }
        steps.clear()  # they refer to each other, which would keep their activations until a collection
        self.names = list(terms)
        # A plugin's `torch.tensor(0.0)` is on the CPU.
        return torch.stack([loss.to(self.runtime.device) for loss in terms.values()])

    def _losses(self, step: Step) -> Mapping[str, Tensor]:
        if step.stream.losses:
            return step.stream.losses(step)
        replaced = self.plugins.call_each("classification_loss", step=step)
        losses = {f"{plugin}.{CLASSIFICATION}": loss for plugin, loss in replaced.items()} or {
            CLASSIFICATION: step.cross_entropy()
        }
        for plugin, terms in self.plugins.call_each("train_step", step=step).items():
            if not isinstance(terms, Mapping | None):
                raise CltError(
                    f"The plugin '{plugin}' must return losses by name, as in {{'distill': loss}}."
                )
            losses |= {f"{plugin}.{term}": loss for term, loss in (terms or {}).items()}
        return losses

    def _forward(self, learner: Learner, name: str, images: Tensor) -> Output:
        backbone = learner.backbones[name]

        def encode() -> Encoding:
            network, inputs = self.stand_ins.get(backbone, backbone), learner.normalised(images)
            return encode_in_pieces(self.runtime.encode_step, network, inputs, self.runtime.micro_batch)

        return learner.classify(self.lanes.run(backbone, encode) if self.lanes else encode())


class _Trained(nn.Module):
    """DDP wants one forward for each backward, so its forward is the whole step."""

    def __init__(self, parameters: Mapping[str, nn.Parameter]) -> None:
        super().__init__()
        self.weights = nn.ParameterList(parameters.values())

    def forward(self, step: Callable[[], Tensor]) -> Tensor:
        return step()


def _checked(term: str, loss: object) -> Tensor:
    if not (isinstance(loss, Tensor) and loss.numel() == 1):
        found = f"has the shape {tuple(loss.shape)}" if isinstance(loss, Tensor) else f"is {loss!r}"
        raise CltError(f"The loss {term} must be a tensor of one number, but {found}.")
    return loss.reshape(())
