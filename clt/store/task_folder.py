"""A finished task's tensor files."""

import json
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property

import numpy as np
import torch
from safetensors import safe_open
from safetensors.torch import load_file
from torch import Tensor

from clt.data.dataset import Labelled, Span
from clt.errors import UserError, unknown
from clt.models import MAIN
from clt.store.task_record import FROZEN, MEMORY, TaskRecord, model_file, qualified, task_name
from clt.store.tensors import prefixed, tensor_bytes, under

TEST, CALIBRATION = "held-out-test.safetensors", "held-out-calibration.safetensors"
CLASS_MEANS = "class-means.safetensors"
IN_LEARNER, IN_FILE = "networks.", "backbone."


def model_files(
    branch: str, backbones: Sequence[str], tensors: Mapping[str, Tensor], frozen: Mapping[str, Tensor]
) -> Iterator[tuple[str, bytes]]:
    """Each file has one backbone, the head, and what the plugins keep.

    A backbone's tensor that equals the one in `frozen` is only named.
    """
    shared = {name: tensor for name, tensor in tensors.items() if not name.startswith(IN_LEARNER)}
    for backbone in backbones:
        own = under(f"{IN_LEARNER}{backbone}.", tensors)
        same = [name for name, each in frozen.items() if name in own and own[name].cpu().equal(each.cpu())]
        kept = prefixed(IN_FILE, {name: tensor for name, tensor in own.items() if name not in same})
        metadata = {"frozen": json.dumps(sorted(same))} if same else None
        yield model_file(branch, backbone), tensor_bytes(kept | shared, metadata)


def image_file(contents: Sequence[bytes], class_ids: np.ndarray, others: Mapping[str, Tensor]) -> bytes:
    arrays = {
        "images": np.frombuffer(bytearray().join(contents), dtype=np.uint8),
        "lengths": np.array([len(content) for content in contents], dtype=np.int64),
        "labels": class_ids,
    }
    return tensor_bytes({name: torch.from_numpy(array) for name, array in arrays.items()} | dict(others))


class TaskFolder(TaskRecord):
    def locate(self, name: str | None) -> tuple[str, str | None]:
        """The trained branch that `--branch` names, and the backbone if it names one."""
        if name is None:
            return self.manifest.answers, None
        models: dict[str, tuple[str, str | None]] = {
            each: (each, None) for each in self.manifest.branches if each != MAIN
        }
        for branch, backbones in self.manifest.branches.items():
            models |= {qualified(branch, backbone): (branch, backbone) for backbone in backbones}
        if name not in models:
            raise UserError(unknown("branch", name, models))
        return models[name]

    def model(self, branch: str) -> dict[str, Tensor]:
        """The branch's learner, put together from its backbones' files."""
        tensors: dict[str, Tensor] = {}
        for backbone in self.manifest.branches[branch]:
            stored = self.tensors(file := model_file(branch, backbone))
            with safe_open(self.path / file, "pt") as opened:
                names = json.loads((opened.metadata() or {}).get("frozen", "[]"))
            own = under(IN_FILE, stored) | {name: self.frozen[name] for name in names}
            tensors |= prefixed(f"{IN_LEARNER}{backbone}.", own)
            tensors |= {name: tensor for name, tensor in stored.items() if not name.startswith(IN_FILE)}
        return tensors

    @cached_property
    def frozen(self) -> dict[str, Tensor]:
        """The pretrained weights that the run stores once, by their names in the backbone."""
        if self.manifest.frozen_in is None:
            return {}
        return TaskFolder(self.path.with_name(task_name(self.manifest.frozen_in))).tensors(FROZEN)

    def tensors(self, name: str) -> dict[str, Tensor]:
        return load_file(self.verified(name))

    def images(self, name: str) -> tuple[Labelled, dict[str, Tensor]]:
        """An image file's images, which stay on disk until they are needed, and its other tensors."""
        path = self.verified(name)
        with safe_open(path, "pt") as file:
            others = {key: file.get_tensor(key).clone() for key in file.keys() if key != "images"}  # noqa: SIM118
        rows = {class_id: row for row, class_id in enumerate(self.manifest.class_ids)}
        lengths = others.pop("lengths").numpy()
        labels = np.array([rows[each] for each in others.pop("labels").tolist()], dtype=np.int64)
        # safetensors orders tensors by falling element size, so the images' bytes end the file.
        starts = path.stat().st_size - lengths.sum() + lengths.cumsum() - lengths
        spans = zip(starts.tolist(), lengths.tolist(), strict=True)
        return Labelled([Span(str(path), start, length) for start, length in spans], labels), others

    def exemplars(self) -> tuple[Labelled, np.ndarray]:
        """The exemplars of the classes that this task taught, and their ranks."""
        images, others = self.images(MEMORY)
        return images, others["ranks"].numpy()
