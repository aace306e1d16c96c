"""Reads each image once, to find those that are unreadable and to tell what the others are."""

import hashlib
import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import NamedTuple

import numpy as np
import torch

from clt.data.dataset import ImageRef, Labelled, Split
from clt.data.decoding import decode_whole
from clt.data.pictures import white_level_for
from clt.data.sketches import SKETCH_BYTES, sketch
from clt.data.workers import IMAGES_WORTH_A_WORKER, in_workers, usable
from clt.errors import UserError
from clt.recipe.schema import Data

READERS, IMAGES_PER_READER = 8, 32
PROBLEMS_SHOWN = 10

IDENTITY = np.dtype(
    [
        ("pixels", np.int64),
        ("file", np.int64),
        ("sha256", np.uint8, 32),
        ("sketch", np.int8, SKETCH_BYTES),
        ("peak", np.int64),
        ("has_frames", bool),
    ]
)
"""Hashes of an image's pixels and of its file, the sketch that finds near copies, and what decoding saw."""


def identify(image: ImageRef) -> bytes:
    """The image's IDENTITY as bytes, which take little room in a long list."""
    content, pixels, peak, has_frames = decode_whole(image)
    file, shown = hashlib.sha256(content).digest(), hashlib.sha256(repr((pixels.shape, peak)).encode())
    shown.update(np.ascontiguousarray(pixels).data)
    hashes = short_hash(shown.digest()), short_hash(file), np.frombuffer(file, np.uint8)
    return np.array((*hashes, sketch(pixels), peak, has_frames), IDENTITY).tobytes()


def joined(identities: Iterable[bytes]) -> np.ndarray:
    return np.frombuffer(b"".join(identities), IDENTITY)


def white_level_of(identities: np.ndarray) -> int | None:
    """One range for all the images of more than 8 bits, so that a dim one stays dimmer than a bright one."""
    return white_level_for(peak) if (peak := int(identities["peak"].max(initial=0))) else None


def decoding_notes(identities: np.ndarray, white_level: int | None) -> list[str]:
    notes = []
    if deep := np.count_nonzero(identities["peak"]):
        notes.append(
            f"{deep:,} image(s) have more than 8 bits, and {white_level:,} is white (data.white_level)."
        )
    if stacks := identities["has_frames"].sum():
        notes.append(f"{stacks:,} image(s) are stacks or animations, of which only the first frame is read.")
    return notes


def short_hash(digest: bytes) -> int:
    """63 bits, so that it is never negative."""
    return int.from_bytes(digest[:8]) >> 1


def workers_for(images: int, data: Data) -> int:
    """This process only waits meanwhile, so every core gets a worker, and one alone gains nothing."""
    most = torch.get_num_threads() if data.workers is None else data.workers
    return usable(count) if (count := min(most, images // IMAGES_WORTH_A_WORKER)) > 1 else 0


def read_each[T](
    read: Callable[[ImageRef], T], images: Iterable[ImageRef], workers: int = 0
) -> Iterator[T | UserError]:
    """Gives each image's result or error."""
    groups = itertools.batched(itertools.batched(images, IMAGES_PER_READER), READERS)
    for results in in_workers(partial(_read_group, read), groups, workers):
        yield from results


def _read_group[T](read: Callable[[ImageRef], T], group: Sequence[Sequence[ImageRef]]) -> list[T | UserError]:
    """Files are read side by side, since a network's disk is slow."""

    def attempt(some: Iterable[ImageRef]) -> list[T | UserError]:
        results: list[T | UserError] = []
        for image in some:
            try:
                results.append(read(image))
            except UserError as error:
                results.append(error)
        return results

    with ThreadPoolExecutor(READERS) as pool:
        return [
            each
            for some in (pool.map if isinstance(group[0][0], str) else map)(attempt, group)
            for each in some
        ]


class Readable(NamedTuple):
    images: Labelled
    identities: np.ndarray
    is_test: np.ndarray
    """Whether each is from the second split."""
    notes: list[str]


def readable(splits: list[Split], labels: list[int], data: Data) -> Readable:
    """The images, with each class's label changed to the one in `labels`.

    They come in the order of splits, classes and hashes, so that files' names and order do not matter.
    """
    images, found, problems = [], [], []
    for index, split in enumerate(splits):
        some, their_labels = split.relabelled(labels).images_of(range(max(labels) + 1))
        for image, label, result in zip(
            some, their_labels, read_each(identify, some, workers_for(len(some), data)), strict=True
        ):
            if isinstance(result, UserError):
                problems.append(str(result))
            else:
                images.append(image)
                found.append((index, label, result))
    if not data.skip_unreadable:
        refuse_unreadable(problems)
    identities = joined(each[2] for each in found)
    in_split, in_class = np.array([each[:2] for each in found], dtype=np.int64).reshape(-1, 2).T
    order = np.lexsort((identities["file"], in_class, in_split))
    ordered = Labelled([images[row] for row in order], in_class[order])
    return Readable(
        ordered, identities[order], in_split[order] > 0, [f"Left out: {each}" for each in problems]
    )


def refuse_unreadable(problems: list[str]) -> None:
    if problems:
        more = [f"... and {len(problems) - PROBLEMS_SHOWN:,} more."] * (len(problems) > PROBLEMS_SHOWN)
        advice = "Replace or remove such images, or leave them out with --set data.skip_unreadable=true."
        raise UserError(*problems[:PROBLEMS_SHOWN], *more, advice)
