"""The image operations that RandAugment and AutoAugment choose from, with a strength for each image."""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from clt.data.samples import upload

GEOMETRIC = ("ShearX", "ShearY", "TranslateX", "TranslateY", "Rotate")
COLOUR = ("Brightness", "Contrast", "Color", "Sharpness", "Posterize", "Solarize", "AutoContrast", "Equalize")
OPERATIONS = (*COLOUR, "Invert", "Identity", *GEOMETRIC)
"""By torchvision's names."""


def operate(images: Tensor, names: np.ndarray, strengths: np.ndarray) -> Tensor:
    """Applies one operation to each image. Strengths run from -1 to 1."""
    images = images.clone()
    groups = np.where(np.isin(names, GEOMETRIC), "", names)  # all five are one warp
    for group in np.unique(groups[groups != "Identity"]):
        rows = np.flatnonzero(groups == group)
        picked = upload(rows, images)
        if group:
            images[picked] = _recoloured(images[picked], group, strengths[rows])
        else:
            images[picked] = warp(
                images[picked], _geometric(names[rows], strengths[rows]), "nearest", "zeros"
            )
    return images


def _recoloured(images: Tensor, name: str, strengths: np.ndarray) -> Tensor:
    from torchvision.transforms.v2 import functional as tv

    factor, size = 1 + 0.9 * strengths, np.abs(strengths)
    match name:
        case "Brightness" | "Contrast" | "Color":
            adjust = {"Brightness": brightness, "Contrast": contrast, "Color": saturation}[name]
            return adjust(images, per_image(factor, images))
        case "Sharpness":
            return _blend(images, tv.adjust_sharpness(images, 0.0), per_image(factor, images))
        case "Posterize":
            return images & per_image((256 - 2 ** np.round(4 * size)).astype(np.uint8), images)
        case "Solarize":
            return torch.where(images >= per_image(255 * (1 - size), images), ~images, images)
    return {"AutoContrast": tv.autocontrast, "Equalize": tv.equalize, "Invert": tv.invert}[name](images)


def per_image(values: np.ndarray, images: Tensor) -> Tensor:
    return upload(values, images).view(-1, 1, 1, 1)


def _blend(images: Tensor, other: Tensor, factor: Tensor) -> Tensor:
    return torch.lerp(other.float(), images.float(), factor).clamp_(0, 255).round_().to(torch.uint8)


def _grey(images: Tensor) -> Tensor:
    red, green, blue = images.split(1, dim=1)
    return 0.299 * red + 0.587 * green + 0.114 * blue


def brightness(images: Tensor, factor: Tensor) -> Tensor:
    return _blend(images, torch.zeros_like(factor), factor)


def contrast(images: Tensor, factor: Tensor) -> Tensor:
    return _blend(images, _grey(images).mean((2, 3), keepdim=True), factor)


def saturation(images: Tensor, factor: Tensor) -> Tensor:
    return _blend(images, _grey(images), factor)


def _geometric(names: np.ndarray, strength: np.ndarray) -> np.ndarray:
    shear_x, shear_y, shift_x, shift_y, turn = (strength * (names == name) for name in GEOMETRIC)
    cos, sin = np.cos(np.radians(30 * turn)), np.sin(np.radians(30 * turn))
    reach = 2 * 150 / 331  # the largest shift, in an image that spans -1 to 1
    rows = [cos, 0.3 * shear_x - sin, reach * shift_x, 0.3 * shear_y + sin, cos, reach * shift_y]
    return np.stack(rows, axis=1).reshape(-1, 2, 3)


def warp(images: Tensor, matrices: np.ndarray, mode: str, padding: str) -> Tensor:
    grid = F.affine_grid(upload(matrices, images), list(images.shape), align_corners=False)
    warped = F.grid_sample(images.float(), grid, mode, padding, align_corners=False)
    return warped.round_().to(torch.uint8, memory_format=torch.channels_last)
