"""Boxes without a detector: what differs between the frames of one burst."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from trapline.arrays import Flags, Pixels
from trapline.data.frames import Box

SCENE_SIZE = 48

_COLUMNS, _ROWS, _CELL = 48, 36, 2
_NOISE = 0.08
_SHARE_OF_PEAK = 0.3


class Motion(NamedTuple):
    """Where a frame differs most from its burst, and by how much more than elsewhere."""

    box: Box | None
    peak: float


STILL = Motion(None, 0.0)


def sketch(image: Image.Image) -> NDArray[np.float32]:
    """A small copy on a square-root scale, on which sensor noise is alike by day and night."""
    width, height = _COLUMNS * _CELL, _ROWS * _CELL
    block_width, block_height = max(image.width // width, 1), max(image.height // height, 1)
    reduced = Image.fromarray(_average_blocks(np.asarray(image), block_width, block_height))
    area = (0, 0, image.width / block_width, image.height / block_height)
    small = reduced.resize((width, height), Image.Resampling.BOX, area)
    return np.sqrt(np.asarray(small, np.float32).transpose(2, 0, 1) + 4)


def _average_blocks(pixels: Pixels, block_width: int, block_height: int) -> Pixels:
    """`Image.reduce` in fixed-point arithmetic that is the same on every server.

    Pillow's releases round it differently, and one level can change which frame is cropped.
    """
    sums: Any = pixels
    counts: Any = 1
    for size in (block_height, block_width):
        length = len(sums)
        totals = sums[::size].astype(np.uint32 if block_width * block_height > 257 else np.uint16)
        for offset in range(1, size):
            part = sums[offset::size]
            totals[: len(part)] += part
        sums = np.ascontiguousarray(totals.swapaxes(0, 1))
        counts = np.multiply.outer(counts, np.diff([*range(0, length, size), length]))
    counts = counts[..., None].astype(np.uint32)
    return np.asarray((sums + counts // 2) * (2**24 // counts) >> 24, np.uint8)


def scene_print(sketched: NDArray[np.float32]) -> NDArray[np.float32]:
    """Describe a photo's background, as a unit vector that is alike for one camera's photos."""
    grey = sketched.reshape(3, 6, -1, SCENE_SIZE // 6, _COLUMNS * _CELL * 6 // SCENE_SIZE)
    cells = grey.mean(axis=(0, 2, 4))
    # Every outdoor scene is bright above and dark below, so rows are levelled.
    cells = (cells - cells.mean(axis=1, keepdims=True)).ravel()
    return np.asarray(cells / np.maximum(np.linalg.norm(cells), np.float32(1e-6)), np.float32)


def find_motion(sketches: Sequence[NDArray[np.float32]]) -> list[Motion]:
    if len(sketches) < 2:
        return [STILL] * len(sketches)
    stack = np.stack(sketches)
    # Exposure drifts within a burst.
    gain = np.median((stack / stack.mean(axis=0))[..., ::4, ::4], axis=(2, 3), keepdims=True)
    stack /= gain
    change = abs(stack - _median(stack)).mean(axis=1)
    rows = change[:, ::_CELL] + change[:, 1::_CELL]
    cells = (rows[..., ::_CELL] + rows[..., 1::_CELL]) / _CELL**2
    return [_strongest_patch(_blur(frame)) for frame in cells]


def _median(stack: NDArray[np.float32]) -> NDArray[np.float32]:
    """Each pixel's middle value. For so few frames, swapping whole ones is far faster than sort."""
    ranked = list(stack)
    for last in range(len(ranked) - 1, 0, -1):
        for at in range(last):
            pair = ranked[at], ranked[at + 1]
            ranked[at], ranked[at + 1] = np.minimum(*pair), np.maximum(*pair)
    return np.asarray((ranked[len(stack) // 2] + ranked[(len(stack) - 1) // 2]) / 2)


def _blur(cells: NDArray[np.float32]) -> NDArray[np.float32]:
    padded = np.pad(cells, 1, mode="edge")
    rows = padded[:-2] + padded[1:-1] + padded[2:]
    return np.asarray((rows[:, :-2] + rows[:, 1:-1] + rows[:, 2:]) / 9)


def _strongest_patch(cells: NDArray[np.float32]) -> Motion:
    excess = cells - np.median(cells)
    peak = float(excess.max())
    if peak < _NOISE:
        return Motion(None, max(peak, 0.0))
    patch = _grow(excess == excess.max(), excess > _SHARE_OF_PEAK * peak)
    rows, columns = np.flatnonzero(patch.any(axis=1)), np.flatnonzero(patch.any(axis=0))
    box = Box(
        float(columns[0] / _COLUMNS),
        float(rows[0] / _ROWS),
        float((columns[-1] + 1 - columns[0]) / _COLUMNS),
        float((rows[-1] + 1 - rows[0]) / _ROWS),
        kind="motion",
    )
    return Motion(box, peak)


def _grow(patch: Flags, within: Flags) -> Flags:
    while True:
        grown = patch.copy()
        grown[1:] |= patch[:-1]
        grown[:-1] |= patch[1:]
        grown[:, 1:] |= grown[:, :-1].copy()
        grown[:, :-1] |= grown[:, 1:].copy()
        grown &= within
        if np.array_equal(grown, patch):
            return patch
        patch = grown
