"""From an encoded image to a square view of it."""

import io

import numpy as np
import torch
from PIL import Image, ImageOps
from torch import Tensor
from torch.nn import functional as F

from clt.data.boxes import CENTRE_SHARE, centre_box, random_box
from clt.data.dataset import Blob, ImageRef, Span, read_encoded
from clt.errors import UserError
from clt.recipe.schema import SMALL_IMAGE


def decode_view(image: ImageRef, size: int, draws: np.ndarray | None) -> Tensor:
    """A size x size x 3 uint8 view: a random crop from `draws`, or the test view without them."""
    try:
        pixels = image if isinstance(image, np.ndarray) else _decode(read_encoded(image))
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
        raise UserError(f"Cannot read the image {_name(image)}: {error}. Replace or remove it.") from None
    height, width = pixels.shape[:2]
    share = 1 if size <= SMALL_IMAGE else CENTRE_SHARE
    left, top, w, h = centre_box(width, height, share) if draws is None else random_box(width, height, draws)
    crop = torch.from_numpy(np.array(pixels[top : top + h, left : left + w]))
    if (w, h) == (size, size):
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


def _decode(content: bytes) -> np.ndarray:
    picture: Image.Image = Image.open(io.BytesIO(content))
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
