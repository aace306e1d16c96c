"""A finished task's files."""

import json
import shutil
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from safetensors import safe_open
from safetensors.torch import load
from torch import Tensor

from clt.data.dataset import ImageRef, Span
from clt.errors import UserError
from clt.models.learner import MAIN
from clt.store.files import UNFINISHED, json_bytes, prefixed, sha256, tensor_bytes, under, write_atomically
from clt.store.manifest import FORMAT, Manifest

MANIFEST, MEMORY, METRICS, HISTORY = "manifest.json", "memory.safetensors", "metrics.json", "history.json"
IN_LEARNER, IN_FILE = "networks.", "backbone."

Models = Mapping[str, Mapping[str, Tensor]]


class Exemplars(NamedTuple):
    contents: list[bytes]
    labels: np.ndarray
    ranks: np.ndarray


def qualified(branch: str, backbone: str) -> str:
    """The name of one backbone's model: `long`, or `short.long` where both parts have a name."""
    return ".".join(part for part in (branch, backbone) if part != MAIN) or MAIN


class TaskFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        try:
            fields = json.loads((path / MANIFEST).read_bytes())
            if fields["format"] > FORMAT:
                raise UserError(
                    f"{path} has format {fields['format']}; this clt reads up to {FORMAT}. Upgrade it."
                )
            self.manifest = Manifest(**fields)
        except (OSError, ValueError, KeyError, TypeError):
            raise self._damaged(MANIFEST) from None

    @classmethod
    def write(
        cls, path: Path, manifest: Manifest, models: Models, exemplars: Exemplars, metrics: Any, history: Any
    ) -> "TaskFolder":
        staged = path.with_name(f".{path.name}{UNFINISHED}")
        shutil.rmtree(staged, ignore_errors=True)
        staged.mkdir()
        for name, content in _model_files(manifest, models):
            write_atomically(staged / name, content)
        write_atomically(staged / MEMORY, _memory_bytes(exemplars))
        write_atomically(staged / METRICS, json_bytes(metrics))
        write_atomically(staged / HISTORY, json_bytes(history))
        hashes = {file.name: sha256(file) for file in sorted(staged.iterdir())}
        write_atomically(staged / MANIFEST, json_bytes(manifest.model_dump() | {"sha256": hashes}))
        staged.rename(path)
        return cls(path)

    @property
    def new_classes(self) -> range:
        return range(len(self.manifest.classes) - self.manifest.new_classes, len(self.manifest.classes))

    def model(self, branch: str) -> dict[str, Tensor]:
        """The branch's learner, put together from its backbones' files."""
        tensors: dict[str, Tensor] = {}
        for backbone in self.manifest.branches[branch]:
            stored = load(self._verified(f"{qualified(branch, backbone)}.safetensors").read_bytes())
            tensors |= prefixed(f"{IN_LEARNER}{backbone}.", under(IN_FILE, stored))
            tensors |= {name: tensor for name, tensor in stored.items() if not name.startswith(IN_FILE)}
        return tensors

    def exemplars(self) -> tuple[list[ImageRef], np.ndarray, np.ndarray]:
        """This task's own exemplars, with labels and ranks. The images stay on disk until they are needed."""
        path = self._verified(MEMORY)
        with safe_open(path, "numpy") as file:
            lengths, labels, ranks = (file.get_tensor(name) for name in ("lengths", "labels", "ranks"))
        # safetensors orders tensors by falling element size, so the images' bytes end the file.
        starts = path.stat().st_size - lengths.sum() + lengths.cumsum() - lengths
        spans = zip(starts.tolist(), lengths.tolist(), strict=True)
        return [Span(str(path), start, length) for start, length in spans], labels, ranks

    def metrics(self) -> dict[str, Any]:
        return json.loads(self._verified(METRICS).read_bytes())

    def _verified(self, name: str) -> Path:
        path = self.path / name
        if not path.is_file() or sha256(path) != self.manifest.sha256.get(name):
            raise self._damaged(name)
        return path

    def _damaged(self, name: str) -> UserError:
        task = int(self.path.name.removeprefix("task-"))
        return UserError(
            f"{self.path / name} is missing, cut short or altered. Restore it, or train from there again: "
            f"clt resume {self.path.parent} --task {task}"
        )


def _model_files(manifest: Manifest, models: Models) -> Iterator[tuple[str, bytes]]:
    """Each file is a whole model: one backbone, the head, and the plugins' state."""
    for branch, tensors in models.items():
        shared = {name: tensor for name, tensor in tensors.items() if not name.startswith(IN_LEARNER)}
        for backbone in manifest.branches[branch]:
            own = prefixed(IN_FILE, under(f"{IN_LEARNER}{backbone}.", tensors))
            yield f"{qualified(branch, backbone)}.safetensors", tensor_bytes(own | shared)


def _memory_bytes(exemplars: Exemplars) -> bytes:
    arrays = {
        "images": np.frombuffer(bytearray().join(exemplars.contents), dtype=np.uint8),
        "lengths": np.array([len(content) for content in exemplars.contents], dtype=np.int64),
        "labels": exemplars.labels,
        "ranks": exemplars.ranks,
    }
    return tensor_bytes({name: torch.from_numpy(array) for name, array in arrays.items()})
