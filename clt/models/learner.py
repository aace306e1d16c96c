"""The model that a branch trains: named backbones under one growing head."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple, cast

import torch
from torch import Tensor, nn

from clt.models import MAIN
from clt.models.backbone import Backbone, Encoding
from clt.models.heads import CosineHead, Head, LinearHead

LOCKED = "locked_parameters"


class Output(NamedTuple):
    """One backbone's view of a batch. All but the maps are float32."""

    features: Tensor
    maps: list[Tensor]
    scores: Tensor
    logits: Tensor


class State(nn.Module):
    """Tensors of any shape that plugins keep by name. They are saved and restored with the model."""

    _anchor: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("_anchor", torch.empty(0), persistent=False)

    def __getitem__(self, name: str) -> Tensor:
        return self.get_buffer(name)

    def __setitem__(self, name: str, tensor: Tensor) -> None:
        """The tensor moves to the model's device."""
        self.register_buffer(name, tensor.detach().to(self._anchor.device))

    def __delitem__(self, name: str) -> None:
        delattr(self, name)

    def __contains__(self, name: str) -> bool:
        return name in self._buffers


class Learner(nn.Module):
    """Takes images with values from 0 to 255, and normalises them itself."""

    mean: Tensor
    std: Tensor

    def __init__(self, backbone: Backbone, mean: Sequence[float], std: Sequence[float]) -> None:
        super().__init__()
        self.networks = nn.ModuleDict({MAIN: backbone})
        self.head: Head = LinearHead(self.width)
        self.state = State()
        self.parts = nn.ModuleDict()
        """Modules that plugins add, such as an auxiliary head. They train and are saved with the rest."""
        self.answering = [MAIN]
        """The backbones whose mean output is the learner's prediction."""
        self.register_buffer("mean", 255 * torch.tensor(mean), persistent=False)
        self.register_buffer("std", 255 * torch.tensor(std), persistent=False)

    @property
    def width(self) -> int:
        return next(iter(self.backbones.values())).width

    @property
    def backbones(self) -> dict[str, Backbone]:
        return cast(dict[str, Backbone], dict(self.networks.items()))

    def set_backbones(self, backbones: dict[str, Backbone], answering: Sequence[str]) -> None:
        self.networks = nn.ModuleDict(backbones)
        self.answering = list(answering)

    def wrap_backbone(self, wrap: Callable[[Backbone], Backbone]) -> None:
        """Replaces the only backbone, before the head has classes. The head follows a change of width."""
        ((name, backbone),) = self.backbones.items()
        self.set_backbones({name: wrap(backbone)}, [name])
        if self.width != backbone.width:
            self.head = type(self.head)(self.width)

    def use_cosine_head(self, head: CosineHead | None = None) -> None:
        """Also drops the last ReLU, so that features can point anywhere, unless pretraining relied on it."""
        self.head = head or CosineHead(self.width)
        for backbone in self.backbones.values():
            if not backbone.pretrained:
                backbone.drop_final_relu()

    def locked(self) -> set[nn.Parameter]:
        """The parameters that plugins have frozen with `requires_grad_(False)`."""
        names = set(bytes(self.state[LOCKED].tolist()).decode().split()) if LOCKED in self.state else ()
        return {parameter for name, parameter in self.named_parameters() if name in names}

    def remember_locked(self) -> None:
        """Their names are saved with the model, so that the choice outlasts a task and a stop."""
        if names := [name for name, parameter in self.named_parameters() if not parameter.requires_grad]:
            self.state[LOCKED] = torch.tensor(list(" ".join(names).encode()), dtype=torch.uint8)
        elif LOCKED in self.state:
            del self.state[LOCKED]

    def unlock_others(self) -> None:
        locked = self.locked()
        for parameter in self.parameters():
            parameter.requires_grad_(parameter not in locked)

    def forward(self, images: Tensor, backbone: str) -> Output:
        return self.classify(self.backbones[backbone](self.normalised(images)))

    def classify(self, encoding: Encoding) -> Output:
        features, maps = encoding
        features = features.float()
        scores, logits = self.head(features)
        return Output(features, maps, scores, logits)

    def normalised(self, images: Tensor) -> Tensor:
        """Channels-last. Whole rows are scaled at once, since three channels are too few to vectorise."""
        count, channels, height, width = images.shape
        rows = images.permute(0, 2, 3, 1).to(torch.float32, copy=True).reshape(count, height, -1)
        rows.sub_(self.mean.repeat(width)).div_(self.std.repeat(width))
        return rows.view(count, height, width, channels).permute(0, 3, 1, 2)


@contextmanager
def observing(module: nn.Module, batch_statistics: bool = False) -> Iterator[None]:
    """A side pass: no gradients, no dropout, and no change to BatchNorm's running statistics."""
    flags = [
        (each, "track_running_stats" if batch_statistics and isinstance(each, nn.BatchNorm2d) else "training")
        for each in module.modules()
        if each.training
    ]
    raised = [(each, flag) for each, flag in flags if getattr(each, flag)]
    for each, flag in raised:
        vars(each)[flag] = False
    try:
        with torch.no_grad():
            yield
    finally:
        for each, flag in raised:
            vars(each)[flag] = True
