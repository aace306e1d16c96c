"""A delivery as it came, less its pixels. With a closed-form head, a whole run follows from these."""

import json
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

import numpy as np
from safetensors import safe_open
from safetensors.numpy import load_file, save

from clt.data.identities import IDENTITY
from clt.store.files import json_bytes
from clt.store.records import Renaming, renamed
from clt.store.task_record import FEATURES, SOURCES, TaskRecord


@dataclass(frozen=True, kw_only=True)
class Contents:
    """Each array has one row for each image, as the delivery's part of the image record has."""

    classes: list[str]
    """As they were delivered, before any renaming."""
    labels: np.ndarray
    """Places in `classes`."""
    identities: np.ndarray
    is_test: np.ndarray
    """Whether the image came in a test split."""
    paths: np.ndarray
    features: np.ndarray
    """It has no columns until a frozen backbone has seen the images."""

    @classmethod
    def stored(cls, task: TaskRecord) -> "Contents":
        sources, arrays = json.loads(task.verified(SOURCES).read_bytes()), load_file(task.verified(FEATURES))
        arrays["identities"] = arrays["identities"].reshape(-1).view(IDENTITY)
        return cls(classes=sources["classes"], paths=np.array(sources["paths"], dtype=object), **arrays)

    def __len__(self) -> int:
        return len(self.labels)

    def files(self) -> Iterator[tuple[str, bytes]]:
        arrays = {name: getattr(self, name) for name in ("labels", "is_test", "features")}
        yield FEATURES, save(arrays | {"identities": self.identities[:, None].view(np.uint8)})
        yield SOURCES, json_bytes({"classes": self.classes, "paths": self.paths.tolist()})

    def keeping(self, mask: np.ndarray) -> "Contents":
        """Only the classes that still have an image stay."""
        stays = np.isin(np.arange(len(self.classes)), self.labels[mask])
        return Contents(
            classes=[name for name, flag in zip(self.classes, stays, strict=True) if flag],
            labels=(stays.cumsum() - 1)[self.labels[mask]],
            **{name: getattr(self, name)[mask] for name in ("identities", "is_test", "paths", "features")},
        )

    def after(self, renamings: Iterable[Renaming]) -> "Contents":
        """With the names that its classes have now. After a merge, one may stand twice."""
        return replace(self, classes=renamed(self.classes, renamings))


def stored_features(task: TaskRecord) -> np.ndarray:
    with safe_open(task.verified(FEATURES), "np") as file:
        return file.get_tensor("features")
