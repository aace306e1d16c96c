"""Augmentation of a whole uint8 batch on its device, with separate draws for each image.

Draws are made on the host, so they are the same on any device and never make the host wait for it.
"""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from clt.data.boxes import DRAWS_PER_BOX, random_box
from clt.data.samples import upload
from clt.recipe.schema import SMALL_IMAGE, Augmenter

Generator = np.random.Generator

JITTER = 0.4
ERASE_PROBABILITY = 0.25
RANDAUGMENT_OPERATIONS = 2
RANDAUGMENT_STRENGTH = 9 / 30


def crop(images: Tensor, rng: Generator) -> Tensor:
    """CIFAR's pad-and-crop for small images, and Inception's resized crop for large ones."""
    count, size = len(images), images.shape[-1]
    if size > SMALL_IMAGE:
        boxes = np.array([random_box(size, size, draws) for draws in rng.random((count, DRAWS_PER_BOX))])
        left, top, width, height = boxes.T / size
        zero = np.zeros(count)
        matrices = np.stack([width, zero, 2 * left + width - 1, zero, height, 2 * top + height - 1], axis=1)
        return _warp(images, matrices.reshape(-1, 2, 3), "bilinear", "border")
    pad = round(size / 8)
    padded = F.pad(images.permute(0, 2, 3, 1), (0, 0, pad, pad, pad, pad))
    windows = padded.unfold(1, size, 1).unfold(2, size, 1).permute(0, 1, 2, 4, 5, 3)
    picks = upload(np.vstack([np.arange(count), rng.integers(2 * pad + 1, size=(2, count))]), images)
    return windows[picks[0], picks[1], picks[2]].permute(0, 3, 1, 2)


def flip(images: Tensor, rng: Generator) -> Tensor:
    count, pixels = len(images), images.permute(0, 2, 3, 1)
    flipped = rng.random(count) < 0.5
    # Picking whole images is a plain copy, which a masked or indexed write is not.
    mirrored = pixels.index_select(0, upload(np.flatnonzero(flipped), images)).flip(2)
    sources = np.where(flipped, count + flipped.cumsum() - 1, np.arange(count))
    return torch.cat([pixels, mirrored]).index_select(0, upload(sources, images)).permute(0, 3, 1, 2)


def jitter(images: Tensor, rng: Generator) -> Tensor:
    """Scales brightness, contrast and saturation by up to 40%."""
    for adjust in (_brightness, _contrast, _saturation):
        images = adjust(images, _each(rng.uniform(1 - JITTER, 1 + JITTER, len(images)), images))
    return images


def erase(images: Tensor, rng: Generator) -> Tensor:
    """Zhong et al. (2020): in a quarter of the images, greys out 2% to 33% of the area."""
    count, size = len(images), images.shape[-1]
    area = rng.uniform(0.02, 0.33, count) * (rng.random(count) < ERASE_PROBABILITY)
    ratio = np.exp(rng.uniform(np.log(0.3), np.log(3.3), count))
    extent = np.minimum(np.sqrt([area * ratio, area / ratio]) * size, size).round()
    start = np.floor(rng.random((2, count)) * (size - extent + 1))
    return images.masked_fill(box_mask(start, start + extent, images), 128)


def randaugment(images: Tensor, rng: Generator) -> Tensor:
    """Cubuk et al. (2020), with torchvision's fourteen operations: two for each image, at magnitude 9."""
    from torchvision.transforms.v2 import functional as tv

    strength = RANDAUGMENT_STRENGTH
    colour: list[Callable[[Tensor, Tensor], Tensor]] = [
        _brightness,
        _contrast,
        _saturation,
        lambda x, factor: _blend(x, tv.adjust_sharpness(x, 0.0), factor),
        lambda x, _: tv.posterize(x, 8 - round(4 * strength)),
        lambda x, _: tv.solarize(x, 255 * (1 - strength)),
        lambda x, _: tv.autocontrast(x),
        lambda x, _: tv.equalize(x),
        lambda x, _: x,
    ]
    images = images.clone()
    for _ in range(RANDAUGMENT_OPERATIONS):
        operations = rng.integers(len(colour) + 5, size=len(images))
        signed = strength * rng.choice([-1, 1], len(images))
        # All five geometric operations are one warp.
        groups = np.minimum(operations, len(colour))
        for group in np.unique(groups):
            rows = np.flatnonzero(groups == group)
            picked = upload(rows, images)
            if group < len(colour):
                images[picked] = colour[group](images[picked], _each(1 + 0.9 * signed[rows], images))
            else:
                matrices = _geometric(operations[rows] - len(colour), signed[rows])
                images[picked] = _warp(images[picked], matrices, "nearest", "zeros")
    return images


AUGMENTERS: dict[Augmenter, Callable[[Tensor, Generator], Tensor]] = {
    "crop": crop,
    "flip": flip,
    "randaugment": randaugment,
    "jitter": jitter,
    "erase": erase,
}


def box_mask(start: np.ndarray, stop: np.ndarray, images: Tensor) -> Tensor:
    """N x 1 x H x W, true inside each image's box. The corners are 2 x N: rows, then columns."""
    places = np.arange(images.shape[-1])
    rows, columns = upload((places >= start[..., None]) & (places < stop[..., None]), images)
    return rows[:, None, :, None] & columns[:, None, None, :]


def _each(values: np.ndarray, images: Tensor) -> Tensor:
    return upload(values, images).view(-1, 1, 1, 1)


def _blend(images: Tensor, other: Tensor, factor: Tensor) -> Tensor:
    return torch.lerp(other.float(), images.float(), factor).clamp_(0, 255).round_().to(torch.uint8)


def _grey(images: Tensor) -> Tensor:
    red, green, blue = images.split(1, dim=1)
    return 0.299 * red + 0.587 * green + 0.114 * blue


def _brightness(images: Tensor, factor: Tensor) -> Tensor:
    return _blend(images, torch.zeros_like(factor), factor)


def _contrast(images: Tensor, factor: Tensor) -> Tensor:
    return _blend(images, _grey(images).mean((2, 3), keepdim=True), factor)


def _saturation(images: Tensor, factor: Tensor) -> Tensor:
    return _blend(images, _grey(images), factor)


def _geometric(operations: np.ndarray, strength: np.ndarray) -> np.ndarray:
    """Matrices for: shear in x, shear in y, shift in x, shift in y, rotation."""
    shear_x, shear_y, shift_x, shift_y, turn = (strength * (operations == index) for index in range(5))
    cos, sin = np.cos(np.radians(30 * turn)), np.sin(np.radians(30 * turn))
    reach = 2 * 150 / 331  # the largest shift, in an image that spans -1 to 1
    rows = [cos, 0.3 * shear_x - sin, reach * shift_x, 0.3 * shear_y + sin, cos, reach * shift_y]
    return np.stack(rows, axis=1).reshape(-1, 2, 3)


def _warp(images: Tensor, matrices: np.ndarray, mode: str, padding: str) -> Tensor:
    grid = F.affine_grid(upload(matrices, images), list(images.shape), align_corners=False)
    warped = F.grid_sample(images.float(), grid, mode, padding, align_corners=False)
    return warped.round_().to(torch.uint8, memory_format=torch.channels_last)
