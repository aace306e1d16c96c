"""From an encoded image to a square view of it."""

import io
from collections.abc import Callable
from contextlib import suppress
from functools import partial

import numpy as np
import torch
from PIL import Image, ImageOps, UnidentifiedImageError
from torch import Tensor
from torch.nn import functional as F

from clt.data.boxes import CENTRE_SHARE, Box, centre_box, random_box
from clt.data.dataset import Blob, ImageRef, Span, read_encoded
from clt.data.jpeg import decode_box, is_ordinary_jpeg
from clt.errors import UserError
from clt.recipe.schema import SMALL_IMAGE


def decode_view(image: ImageRef, size: int, draws: np.ndarray | None) -> Tensor:
    """A size x size x 3 uint8 view: a random crop from `draws`, or the test view without them."""
    share = 1 if size <= SMALL_IMAGE else CENTRE_SHARE
    choose = partial(centre_box, share=share) if draws is None else partial(random_box, draws=draws)
    try:
        crop = torch.from_numpy(_pixels_in_box(image, size, choose).copy())
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
        reason = "its format is unknown" if isinstance(error, UnidentifiedImageError) else error
        raise UserError(f"Cannot read the image {_name(image)}: {reason}. Replace or remove it.") from None
    if crop.shape[:2] == (size, size):
        return crop
    resized = F.interpolate(crop[None].permute(0, 3, 1, 2), (size, size), mode="bilinear", antialias=True)
    return resized[0].permute(1, 2, 0)


def encode(image: ImageRef) -> bytes:
    """The image as a file's content: its own where it has one, and otherwise lossless."""
    if not isinstance(image, np.ndarray):
        return read_encoded(image)
    content = io.BytesIO()
    Image.fromarray(image).save(content, "PNG")
    return content.getvalue()


def _pixels_in_box(image: ImageRef, size: int, choose: Callable[[int, int], Box]) -> np.ndarray:
    if not isinstance(image, np.ndarray):
        content = read_encoded(image)
        picture = Image.open(io.BytesIO(content))
        if is_ordinary_jpeg(picture, content):
            with suppress(ValueError):  # TurboJPEG refuses rare chroma samplings that are valid
                return decode_box(picture, content, size, choose)
        image = _upright_rgb(picture)
    left, top, width, height = choose(image.shape[1], image.shape[0])
    return image[top : top + height, left : left + width]


def _upright_rgb(picture: Image.Image) -> np.ndarray:
    ImageOps.exif_transpose(picture, in_place=True)
    if picture.mode.startswith("I;16"):  # `convert` would clip these to white
        picture = Image.fromarray((np.asarray(picture) >> 8).astype(np.uint8))
    if picture.has_transparency_data:
        picture = Image.alpha_composite(Image.new("RGBA", picture.size, "white"), picture.convert("RGBA"))
    return np.asarray(picture if picture.mode == "RGB" else picture.convert("RGB"))


def _name(image: ImageRef) -> str:
    if isinstance(image, Span):
        return f"at byte {image.offset} of {image.path}"
    return image.name if isinstance(image, Blob) else str(image)
