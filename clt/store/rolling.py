"""The checkpoint inside a task: one file, replaced whole."""

import json
import time
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors import SafetensorError, safe_open
from torch import Tensor

from clt.errors import UserError
from clt.report.progress import Status
from clt.store.files import prefixed, tensor_bytes, under, write_atomically


@dataclass
class Rolling:
    path: Path
    task: int
    history: list[dict[str, Any]] = field(default_factory=list)
    """One record for each epoch done."""
    consolidated: list[str] = field(default_factory=list)
    """The branches that are past `after_task`."""
    finished: list[str] = field(default_factory=list)
    models: dict[str, dict[str, Tensor]] = field(default_factory=dict)
    optimizer: dict[str, Tensor] = field(default_factory=dict)
    ranks: np.ndarray = field(default_factory=lambda: np.empty(0, dtype=np.int64))

    @classmethod
    def open(cls, path: Path, task: int) -> "Rolling":
        """An empty one, unless the file holds this task's."""
        if not path.exists():
            return cls(path, task)
        try:
            with safe_open(path, "pt") as file:
                position = json.loads(file.metadata()["position"])
                tensors = {name: file.get_tensor(name).clone() for name in file.keys()}  # noqa: SIM118
        except SafetensorError:
            raise UserError(f"{path} is damaged. Delete it, and task {task} will start over.") from None
        if position["task"] != task:
            return cls(path, task)
        models = {branch: under(f"model/{branch}/", tensors) for branch in position.pop("branches")}
        ranks = tensors["ranks"].numpy()
        return cls(path, **position, models=models, optimizer=under("optimizer/", tensors), ranks=ranks)

    def save(self) -> None:
        tensors = {"ranks": torch.from_numpy(self.ranks)} | prefixed("optimizer/", self.optimizer)
        for branch, model in self.models.items():
            tensors |= prefixed(f"model/{branch}/", model)
        position = {name: getattr(self, name) for name in ("task", "history", "consolidated", "finished")}
        metadata = {"position": json.dumps(position | {"branches": list(self.models)})}
        write_atomically(self.path, tensor_bytes(tensors, metadata))

    def record_epoch(self, branch: str, phase: str, status: Status) -> None:
        figures = {name: getattr(status, name) for name in ("label", "epoch", "images", "seconds", "losses")}
        self.history.append({"branch": branch, "phase": phase} | figures)

    def epochs_done(self, branch: str, phase: str) -> int:
        return sum((record["branch"], record["phase"]) == (branch, phase) for record in self.history)


class SaveClock:
    def __init__(self, every_seconds: float) -> None:
        self.every_seconds = every_seconds
        self.restart()

    def restart(self) -> None:
        self.saved_at = time.monotonic()

    def is_due(self, epoch_seconds: float) -> bool:
        """True if one more epoch would put more than the allowed time at risk."""
        return time.monotonic() - self.saved_at + epoch_seconds >= self.every_seconds
