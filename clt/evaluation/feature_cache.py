"""Features that a frozen, pretrained backbone has computed already: in this run, or in its sweep."""

import hashlib
import os
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from safetensors.torch import load_file
from torch import Tensor

from clt.runtime import distributed
from clt.store.files import write_atomically
from clt.store.tensors import tensor_bytes


@dataclass
class FeatureCache:
    """It answers only for a whole request, since other batches would round differently."""

    folder: Path | None = None
    """Where a sweep's members leave features for each other."""
    is_open: bool = True
    """It closes once the run has trained anything, because such weights never come again."""
    latest: dict[str, dict[str, Tensor]] = field(default_factory=dict)

    def get(self, request: bytes, compute: Callable[[], dict[str, Tensor]]) -> dict[str, Tensor]:
        """The tensors are the cache's own, so copy them before any change."""
        key = hashlib.sha256(request).hexdigest()
        file = self.folder / f"{key}.safetensors" if self.folder and distributed.count() == 1 else None
        if key not in self.latest:
            self.latest = {key: load_file(file) if file and file.exists() else compute()}
        if file and not file.exists():
            file.parent.mkdir(exist_ok=True)
            own = file.with_suffix(f".{os.getpid()}")  # two members may get there at once
            write_atomically(own, tensor_bytes(self.latest[key]))
            own.replace(file)
        return self.latest[key]
