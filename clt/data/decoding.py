"""From an encoded image to a square view of it."""

import hashlib
import io
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
import torch
from PIL import Image, UnidentifiedImageError
from torch import Tensor
from torch.nn import functional as F

from clt.data.boxes import Box, centre_box, random_box, squashed_box, whole_box
from clt.data.dataset import RAW_SUFFIXES, Blob, ImageRef, Span, read_encoded
from clt.data.jpeg import decode_box, is_ordinary_jpeg
from clt.data.pictures import FORMATS, TOO_LARGE, in_srgb, open_picture, peak_of, upright_rgb
from clt.errors import UserError
from clt.recipe.schema import Data

LEAST_REDUCED = 128
VIEW_MARK = "clt-view"
"""A PNG's text key that says that the picture is a test view already, and is not to be cropped again."""


@dataclass(frozen=True)
class Viewer:
    """Makes the squares of pixels that a model sees. Its fields are those of a recipe's `data`."""

    size: int
    centre_crop: float = 1
    crop_mode: str = "center"
    interpolation: str = "bilinear"
    white_level: int | None = None
    border: tuple[int, ...] = (0, 0, 0)

    @classmethod
    def of(cls, data: Data) -> "Viewer":
        assert data.image_size and data.centre_crop and data.crop_mode and data.interpolation and data.mean
        border = tuple(round(255 * each) for each in data.mean)
        return cls(
            data.image_size, data.centre_crop, data.crop_mode, data.interpolation, data.white_level, border
        )

    def __call__(self, image: ImageRef, draws: np.ndarray | None = None) -> Tensor:
        """A size x size x 3 uint8 view: a random crop from `draws`, or else the test view."""
        with blamed(image):
            content = _content(image)
            picture = _opened(image, content)
            if draws is not None:
                pixels = pixels_in(
                    picture, content, self.size, partial(random_box, draws=draws), self.white_level
                )
            elif VIEW_MARK in getattr(picture, "info", ()):
                pixels = pixels_in(picture, content, self.size, whole_box)
            else:
                pixels = self._test_crop(picture, content)
            crop = torch.from_numpy(pixels.copy())
            if crop.shape[:2] == (self.size, self.size):
                return crop
            # Enlarged, a small image stays sharper in bicubic.
            mode = "bicubic" if draws is None and len(crop) < self.size else self.interpolation
            resized = F.interpolate(
                crop[None].permute(0, 3, 1, 2), (self.size,) * 2, mode=mode, antialias=True
            )
            return resized[0].permute(1, 2, 0)

    def _test_crop(self, picture: Image.Image | np.ndarray, content: bytes) -> np.ndarray:
        if self.crop_mode in ("center", "squash"):
            box = partial(squashed_box if self.crop_mode == "squash" else centre_box, share=self.centre_crop)
            return pixels_in(picture, content, self.size, box, self.white_level)
        whole = Image.fromarray(pixels_in(picture, content, self.size, whole_box, self.white_level))
        if self.crop_mode == "resize_first":
            return self._resized_centre(whole)
        side = max(1, round(max(whole.size) * self.centre_crop))
        square = Image.new("RGB", (side, side), self.border)
        square.paste(whole, ((side - whole.width) // 2, (side - whole.height) // 2))
        return np.asarray(square)

    def _resized_centre(self, whole: Image.Image) -> np.ndarray:
        """torchvision's Resize and then CenterCrop. Only the part that stays is computed."""
        short, spans = int(self.size / self.centre_crop), []
        for side in whole.size:
            resized = int(short * side / min(whole.size))
            start = round((resized - self.size) / 2)
            spans.append((start * side / resized, (start + self.size) * side / resized))
        (left, right), (top, bottom) = spans
        resample = Image.Resampling[self.interpolation.upper()]
        return np.asarray(whole.resize((self.size, self.size), resample, (left, top, right, bottom)))


class Whole(NamedTuple):
    content: bytes
    pixels: np.ndarray
    """A large JPEG is reduced, to save time."""
    peak: int
    """The highest value, if the image has more than 8 bits."""
    has_frames: bool


def decode_whole(image: ImageRef) -> Whole:
    with blamed(image):
        content = _content(image)
        if isinstance(picture := _opened(image, content), np.ndarray):
            return Whole(content, picture, 0, False)
        has_frames = picture.format != "MPO" and getattr(picture, "is_animated", False)  # MPO's are previews
        return Whole(
            content, pixels_in(picture, content, LEAST_REDUCED, whole_box), peak_of(picture), has_frames
        )


def fingerprint(image: ImageRef) -> bytes:
    """The SHA-256 of the image's content."""
    with blamed(image):
        return hashlib.sha256(_content(image)).digest()


def pixels_in(
    picture: Image.Image | np.ndarray,
    content: bytes,
    size: int,
    choose: Callable[[int, int], Box],
    white_level: int | None = None,
) -> np.ndarray:
    """The box that `choose` picks from the width and the height, perhaps reduced to no less than `size`."""
    if isinstance(picture, Image.Image):
        if is_ordinary_jpeg(picture, content):
            with suppress(ValueError):  # TurboJPEG refuses rare chroma samplings that are valid
                pixels, profile = decode_box(picture, content, size, choose), picture.info.get("icc_profile")
                return in_srgb(Image.fromarray(pixels).convert(picture.mode), profile) if profile else pixels
        picture = upright_rgb(picture, white_level)
    left, top, width, height = choose(picture.shape[1], picture.shape[0])
    return picture[top : top + height, left : left + width]


@contextmanager
def blamed(image: ImageRef) -> Iterator[None]:
    """Turns a failure to read into an error that names the image."""
    try:
        if isinstance(image, str) and image.lower().endswith(RAW_SUFFIXES):  # Pillow would open its thumbnail
            raise ValueError("it is a camera's RAW file. Export it as a JPEG of the same name")
        yield
    except (
        OSError,
        ValueError,
        SyntaxError,
        EOFError,
        RuntimeError,
        MemoryError,
        Image.DecompressionBombError,
    ) as error:
        raise UserError(
            f"Cannot read the image {image_name(image)}: {_reason(error, image_name(image))}."
        ) from None


def _reason(error: Exception, name: str) -> str:
    match error:
        case Image.DecompressionBombError():
            return TOO_LARGE
        case MemoryError():
            return "there is not enough memory to decode it"
        case UnidentifiedImageError() if name.lower().endswith((".heic", ".heif")) and "HEIF" not in FORMATS:
            return "HEIC needs the `heic` extra: pip install pillow-heif"
        case UnidentifiedImageError():
            return "it is no image in a format that clt opens"
    return str(error).strip()


def _content(image: ImageRef) -> bytes:
    return image.tobytes() if isinstance(image, np.ndarray) else read_encoded(image)


def _opened(image: ImageRef, content: bytes) -> Image.Image | np.ndarray:
    return image if isinstance(image, np.ndarray) else open_picture(io.BytesIO(content))


def image_name(image: ImageRef) -> str:
    if isinstance(image, Span):
        return f"at byte {image.offset} of {image.path}"
    return image.name if isinstance(image, Blob) else str(image)
