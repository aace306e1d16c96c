"""The checkpoint inside a task: one file, replaced whole."""

import json
import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError, safe_open
from torch import Tensor

from clt.errors import CltError, UserError, some
from clt.runtime import distributed
from clt.store.files import hash_of, write_atomically
from clt.store.tensors import digest, not_finite, prefixed, tensor_bytes, under
from clt.ui.progress import Status

POSITION = ("task", "history", "consolidated", "finished", "plugin_files")


@dataclass
class TaskCheckpoint:
    task: int
    history: list[dict[str, Any]] = field(default_factory=list)
    """One record for each epoch done."""
    consolidated: list[str] = field(default_factory=list)
    """The branches that are past `after_task`."""
    finished: list[str] = field(default_factory=list)
    models: dict[str, dict[str, Tensor]] = field(default_factory=dict)
    optimizer: dict[str, Tensor] = field(default_factory=dict)
    exemplars: dict[str, Tensor] = field(default_factory=dict)
    """The choice of exemplars, once it is made."""
    plugin_files: list[str] = field(default_factory=list)
    """The SHA-256 of every version of a plugin's file that has trained in this task."""

    @classmethod
    def open(cls, path: Path, task: int) -> "TaskCheckpoint":
        """An empty one, unless the file holds this task's."""
        if not path.exists():
            return cls(task)
        try:
            with safe_open(path, "pt") as file:
                metadata = file.metadata()
                tensors = {name: file.get_tensor(name).clone() for name in file.keys()}  # noqa: SIM118
            is_whole = metadata["sha256"] == hash_of([metadata["position"], digest(tensors)])
        except (SafetensorError, KeyError, TypeError):
            is_whole = False
        if not is_whole:
            raise UserError(f"{path} is cut short or altered. Delete it, and task {task} will start over.")
        position = json.loads(metadata["position"])
        if position["task"] != task:
            return cls(task)
        models = {branch: under(f"model/{branch}/", tensors) for branch in position.pop("branches")}
        optimizer, exemplars = under("optimizer/", tensors), under("exemplars/", tensors)
        return cls(**position, models=models, optimizer=optimizer, exemplars=exemplars)

    def save(self, path: Path) -> None:
        tensors = prefixed("exemplars/", self.exemplars) | prefixed("optimizer/", self.optimizer)
        for branch, model in self.models.items():
            tensors |= prefixed(f"model/{branch}/", model)
        refuse_diverged(self.task, tensors)
        position = json.dumps(
            {name: getattr(self, name) for name in POSITION} | {"branches": list(self.models)}
        )
        metadata = {"position": position, "sha256": hash_of([position, digest(tensors)])}
        write_atomically(path, tensor_bytes(tensors, metadata))

    def record_epoch(self, branch: str, phase: str, status: Status, parameters: int) -> None:
        figures = {name: getattr(status, name) for name in ("label", "epoch", "images", "seconds", "losses")}
        self.history.append({"branch": branch, "phase": phase, "parameters": parameters} | figures)

    def epochs_done(self, branch: str, phase: str) -> int:
        return sum((record["branch"], record["phase"]) == (branch, phase) for record in self.history)


def refuse_diverged(task: int, tensors: Mapping[str, Tensor]) -> None:
    """A last step can ruin the weights after a loss that was finite."""
    if broken := not_finite(tensors):
        raise CltError(
            f"Training diverged in task {task}: {some(broken, 1)} is not finite. "
            "The last good checkpoint is kept. Try a lower train.lr, or train.clip_norm."
        )


class Saver:
    """Keeps a copy of the last whole epoch, and writes it when that is due or the run is stopped."""

    def __init__(self, path: Path | None, every_seconds: float) -> None:
        self.path = path if distributed.rank() == 0 else None
        self.every_seconds = every_seconds
        self.restart()

    def __enter__(self) -> "Saver":
        return self

    def __exit__(self, failure: type[BaseException] | None, *_: object) -> None:
        if failure:
            with suppress(OSError, CltError):  # the error that is on its way says more
                try:
                    self.save()
                finally:
                    self.save()  # in case a signal cut the first short; a second signal is ignored

    def restart(self) -> None:
        self.unsaved: TaskCheckpoint | None = None
        self.saved_at = time.monotonic()

    def is_due(self, epoch_seconds: float) -> bool:
        """True if one more epoch would put more than the allowed time at risk."""
        return time.monotonic() - self.saved_at + epoch_seconds >= self.every_seconds

    def end_epoch(
        self,
        checkpoint: TaskCheckpoint,
        branch: str,
        model: Mapping[str, Tensor],
        optimizer: Mapping[str, Tensor],
    ) -> None:
        if self.path is None:
            return
        lists: dict[str, Any] = {name: list(getattr(checkpoint, name)) for name in POSITION[1:]}
        models = checkpoint.models | {branch: _copied(model)}
        self.unsaved = replace(checkpoint, models=models, optimizer=_copied(optimizer), **lists)
        if self.is_due(checkpoint.history[-1]["seconds"]):
            self.save()

    def save(self) -> None:
        if self.path and self.unsaved:
            self.unsaved.save(self.path)
        self.restart()


def _copied(tensors: Mapping[str, Tensor]) -> dict[str, Tensor]:
    # Once another rank has gone, a GPU may wait for it for ever, and nothing more can be read from there.
    device = torch.device("cpu") if distributed.count() > 1 else None
    return {name: tensor.detach().to(device=device, copy=True) for name, tensor in tensors.items()}
