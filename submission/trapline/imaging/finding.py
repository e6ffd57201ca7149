"""From the finder's map of a frame to boxes.

The map has a cell for each patch of the frame, with five numbers: the confidence that an animal is
centred there, and the left, top, right and bottom of that animal.
"""

import numpy as np
import pandas as pd

from trapline.arrays import Floats
from trapline.data.frames import Box

# Most empty frames stay below this, and most animals are well above it.
CONFIDENT = 0.35
MOST_BOXES = 16
_SAME_ANIMAL = 0.4


def overlaps(box: Floats, others: Floats) -> Floats:
    """The intersection over union of one box with each of the others, all given by their edges."""
    sides = np.minimum(box[2:], others[:, 2:]) - np.maximum(box[:2], others[:, :2])
    shared = sides.clip(0).prod(axis=1)
    areas = (box[2:] - box[:2]).prod() + (others[:, 2:] - others[:, :2]).prod(axis=1)
    return np.asarray(shared / np.maximum(areas - shared, 1e-9))


def boxes_in_map(cells: Floats) -> tuple[Box, ...]:
    """The best guess, however unsure, and then every other confident animal."""
    padded = np.pad(cells[..., 0], 1)
    around = np.lib.stride_tricks.sliding_window_view(padded, (3, 3)).max(axis=(2, 3))
    confidence, edges = cells[..., 0].ravel(), cells[..., 1:].reshape(-1, 4)
    peaks = np.flatnonzero(confidence == around.ravel())
    boxes: list[Box] = []
    taken = np.zeros(len(confidence), bool)
    for peak in peaks[np.argsort(-confidence[peaks], kind="stable")]:
        if boxes and (confidence[peak] < CONFIDENT or len(boxes) == MOST_BOXES):
            break
        if taken[peak]:
            continue
        # Every cell that sees the same animal has a say in its box.
        same = overlaps(edges[peak], edges) > _SAME_ANIMAL
        same[peak] = True
        taken |= same
        voted = np.average(edges[same], axis=0, weights=confidence[same] ** 2 + 1e-12)
        left, top, right, bottom = voted.clip(0, 1).tolist()
        boxes.append(Box(left, top, right - left, bottom - top, float(confidence[peak])))
    return tuple(boxes)


def confident(boxes: tuple[Box, ...] | None) -> tuple[Box, ...]:
    return tuple(box for box in boxes or () if box.confidence >= CONFIDENT)


def pack_boxes(boxes: tuple[Box, ...]) -> Floats:
    """The confident boxes as `MOST_BOXES` rows of x, y, width, height and confidence, then NaN."""
    rows = np.full((MOST_BOXES, 5), np.nan, np.float16)
    for at, box in enumerate(confident(boxes)):
        rows[at] = box[:5]
    return rows


def unpack_boxes(rows: Floats) -> tuple[Box, ...]:
    kept = rows[~np.isnan(rows[:, 0])].astype(float).round(3).tolist()
    return tuple(Box(*row) for row in kept)


def with_found_boxes(frames: pd.DataFrame, found: Floats | None) -> pd.DataFrame:
    """Give the finder's boxes to frames without a record. Their index is their row of `found`."""
    if found is None:
        return frames
    boxes = [
        (unpack_boxes(found[row]) or None) if own is None else own
        for row, own in zip(frames.index, frames["boxes"], strict=True)
    ]
    return frames.assign(boxes=pd.Series(boxes, frames.index, object))
