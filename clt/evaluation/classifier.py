"""A trained model's way of answering, which evaluation, prediction and exports share."""

from collections.abc import Mapping
from contextlib import nullcontext
from typing import Any

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from clt.method.building import restore_learner
from clt.method.method import Method
from clt.method.plugins import Plugins
from clt.models.folding import features_in
from clt.models.learner import Learner
from clt.store.task_folder import TaskFolder


class Classifier(nn.Module):
    def __init__(self, learner: Learner, plugins: Plugins) -> None:
        super().__init__()
        self.learner = learner
        self.plugins = plugins
        self.eval()

    @classmethod
    def stored(
        cls, method: Method, saved: TaskFolder, name: str | None, device: torch.device
    ) -> "Classifier":
        """The model that `--branch` names. If that is one backbone, it alone answers."""
        branch, backbone = saved.locate(name)
        plugins = next(each.plugins for each in method.branches(saved.manifest.task) if each.name == branch)
        # Another plugin might draw numbers that it does not save, after those of the weights.
        with _WithoutDraws() if method.is_closed_form else nullcontext():
            learner = restore_learner(method, plugins, device, saved.manifest.tasks, saved.model(branch))
        kept = [backbone] if backbone else learner.answering
        learner.set_backbones({each: learner.backbones[each] for each in kept}, kept)
        return cls(learner, plugins)

    @property
    def bypasses_head(self) -> bool:
        return bool(self.plugins.provider("classify"))

    def forward(self, images: Tensor) -> Tensor:
        return self.logits(self.features(images))

    def features(self, images: Tensor, dtype: torch.dtype = torch.float32) -> dict[str, Tensor]:
        """Those of each backbone that answers, computed in `dtype`."""
        inputs, backbones = self.learner.normalised(images), self.learner.backbones
        return {name: features_in(dtype, backbones[name], inputs) for name in self.learner.answering}

    def logits(self, features: Mapping[str, Tensor], head_alone: bool = False) -> Tensor:
        """The mean over the backbones whose features are given."""
        answers = []
        for name, each in features.items():
            _, logits = self.learner.head(each)
            arguments = {"learner": self.learner, "backbone": name, "features": each, "logits": logits}
            replaced = None if head_alone else self.plugins.call("classify", **arguments)
            answers.append(logits if replaced is None else replaced)
        return torch.stack(answers).mean(dim=0)


class _WithoutDraws(TorchFunctionMode):
    """Skips the random start of weights that a file is about to replace."""

    SKIPPED = ("uniform_", "normal_", "erfinv_", "kaiming_uniform_", "trunc_normal_")

    def __torch_function__(self, function: Any, _: Any, arguments: Any = (), options: Any = None) -> Any:
        if function.__name__ in self.SKIPPED:
            return arguments[0] if arguments else options["tensor"]
        return function(*arguments, **(options or {}))
