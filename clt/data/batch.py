"""A training batch, and the mixing of its images."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from clt.data.augmenters import box_mask
from clt.data.samples import upload


@dataclass
class Batch:
    images: Tensor
    """N x 3 x H x W, uint8."""
    labels: Tensor
    is_memory: Tensor
    rows: Tensor
    """Each image's position in `task.samples`."""
    partner_labels: Tensor
    """The label of the image that each one was mixed with."""
    own_share: Tensor
    """How much of each image is its own: 1 unless it was mixed."""

    def tensors(self) -> list[Tensor]:
        return list(vars(self).values())

    def mix(self, rows: np.ndarray, rng: np.random.Generator, mixup: float, cutmix: float) -> None:
        """MixUp or CutMix among `rows`, by a coin's toss. The arguments are Beta parameters; 0 is off."""
        if len(rows) < 2 or not (mixup or cutmix):
            return
        own, partners = upload(np.stack([rows, rng.permutation(rows)]), self.images)
        images, others = self.images[own], self.images[partners]
        if mixup and (not cutmix or rng.random() < 0.5):
            share = upload(rng.beta(mixup, mixup, len(rows)), images)
            mixed = torch.lerp(others.float(), images.float(), share.view(-1, 1, 1, 1)).round_().byte()
        else:
            size = images.shape[-1]
            half = np.sqrt(1 - rng.beta(cutmix, cutmix, len(rows))) * size / 2
            centre = rng.random((2, len(rows))) * size
            start, stop = np.clip([centre - half, centre + half], 0, size).round()
            mixed = torch.where(box_mask(start, stop, images), others, images)
            share = upload(1 - (stop - start).prod(axis=0) / size**2, images)
        self.images[own] = mixed
        self.partner_labels[own] = self.labels[partners]
        self.own_share[own] = share
