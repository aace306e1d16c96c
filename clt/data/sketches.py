"""Finds near copies, such as the frames of a burst or a photo saved again, by short sketches."""

from collections.abc import Iterator
from functools import cache

import numpy as np
from PIL import Image

SIDE, WAVES = 32, 96
SKETCH_BYTES = WAVES + 4
"""A sketch is the lowest waves of the image's brightness, its mean colour, and how plain its edge is."""
COLOUR, PLAINNESS = slice(WAVES, WAVES + 3), WAVES + 3
LEAST_COSINE, MOST_COLOUR_GAP = 0.94, 32
PLAIN_PERCENT, PLAIN_STEP, LEAST_COSINE_IF_PLAIN = 70, 6, 0.99
"""On a plain background an outline is most of the sketch, and different things have much the same one."""
LEAST_UNALIGNED_COSINE = 0.7
SORTINGS, NEIGHBOURS, MOST_SIGNS_APART = 32, 2, 24
PAIRS_AT_ONCE = 100_000


def _basis() -> np.ndarray:
    """Cosine waves, each weighed by its frequency, or the few lowest would make all photos alike."""
    waves = np.cos(np.pi * np.outer(np.arange(SIDE), np.arange(SIDE) + 0.5) / SIDE)
    frequencies = np.hypot(*np.indices((SIDE, SIDE))).ravel()
    lowest = frequencies.argsort(kind="stable")[1 : WAVES + 1]
    down, across = np.divmod(lowest, SIDE)
    patterns = (waves[down, :, None] * waves[across, None, :]).reshape(WAVES, -1)
    return (frequencies[lowest, None] * patterns).astype(np.float32)


BASIS = _basis()


@cache
def _motions() -> list[np.ndarray]:
    """How a sketch's waves change as the image moves down, moves across, and turns."""
    inverse = BASIS / np.vecdot(BASIS, BASIS)[:, None]  # the waves are orthogonal
    down, across = np.gradient(inverse.reshape(WAVES, SIDE, SIDE), axis=(1, 2))
    y, x = np.indices((SIDE, SIDE), dtype=np.float32) - (SIDE - 1) / 2
    return [each.reshape(WAVES, -1) @ BASIS.T for each in (down, across, x * down - y * across)]


def sketch(pixels: np.ndarray) -> np.ndarray:
    """From H x W x 3 uint8 pixels to SKETCH_BYTES of int8."""
    small = np.asarray(Image.fromarray(pixels).resize((SIDE, SIDE), Image.Resampling.BOX), dtype=np.float32)
    planes = small.reshape(-1, 3).T.copy()
    colour = planes.mean(axis=1)
    waves = BASIS @ (planes.sum(axis=0) - colour.sum())  # exactly 0 for a blank image
    edges = np.stack([small[0], small[-1], small[:, 0], small[:, -1]])
    plainness = 100 * (np.abs(np.diff(edges, axis=1)).max(axis=2) <= PLAIN_STEP).mean()
    scaled = waves * (127 / max(1, np.abs(waves).max()))
    return np.concatenate([scaled, colour - 128, [plainness]]).round().astype(np.int8)


def near_copies(sketches: np.ndarray, linked_by: list[np.ndarray]) -> np.ndarray:
    """Numbers the groups of near copies. Rows with an equal value in a `linked_by` column also share one."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    pairs = [np.empty((2, 0), dtype=np.int64)]
    for column in linked_by:
        order = column.argsort()
        pairs.append(np.stack([order[:-1], order[1:]])[:, np.diff(column[order]) == 0])
    pairs += [each[:, _near_rows(*sketches[each])] for each in _candidates(sketches)]
    first, second = np.hstack(pairs)
    links = coo_array((np.ones(len(first), dtype=bool), (first, second)), shape=(len(sketches),) * 2)
    return connected_components(links, directed=False)[1]


def _candidates(sketches: np.ndarray) -> Iterator[np.ndarray]:
    """Pairs of rows that lie side by side when sorted by some of their waves' signs (Charikar, 2002).

    So the work grows with the number of images, and not with the number of pairs.
    """
    signs, rng = np.packbits(sketches[:, :WAVES] > 0, axis=1), np.random.default_rng(0)
    for _ in range(SORTINGS):
        keys = np.ascontiguousarray(signs[:, rng.permutation(signs.shape[1])[:8]]).view(np.uint64)[:, 0]
        order = keys.argsort(kind="stable")
        words = signs.view(np.uint32)[order]
        for gap in range(1, NEIGHBOURS + 1):
            apart = np.bitwise_count(words[gap:] ^ words[:-gap]).sum(axis=1, dtype=np.uint8)
            close = np.flatnonzero(apart <= MOST_SIGNS_APART)
            for at in range(0, len(close), PAIRS_AT_ONCE):
                yield order[close[at : at + PAIRS_AT_ONCE] + np.array([[0], [gap]])]


def _near_rows(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Compares the waves as if the two images were moved onto each other (Simard et al., 1993)."""
    colour_gap = np.abs(first[:, COLOUR].astype(np.int16) - second[:, COLOUR]).max(axis=1)
    rows = np.flatnonzero(colour_gap <= MOST_COLOUR_GAP)
    ours, theirs = (_unit(each[rows, :WAVES].astype(np.float32)) for each in (first, second))
    alike = np.vecdot(ours, theirs) > LEAST_UNALIGNED_COSINE
    rows, gap, middle = rows[alike], (ours - theirs)[alike], (ours + theirs)[alike]
    tangents = np.linalg.qr(np.stack([middle @ motion for motion in _motions()], axis=2)).Q
    gap -= np.matvec(tangents, np.vecmat(gap, tangents))
    is_plain = np.maximum(first[rows, PLAINNESS], second[rows, PLAINNESS]) >= PLAIN_PERCENT
    return rows[1 - np.vecdot(gap, gap) / 2 > np.where(is_plain, LEAST_COSINE_IF_PLAIN, LEAST_COSINE)]


def _unit(rows: np.ndarray) -> np.ndarray:
    return rows / np.sqrt(np.vecdot(rows, rows) + 1e-12)[:, None]
