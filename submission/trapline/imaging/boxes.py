"""Where the animal is. This is the one place that chooses among the sources of boxes."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from trapline.data.frames import Box
from trapline.imaging.finding import confident
from trapline.imaging.motion import Motion
from trapline.imaging.photos import Photo

# Where the finder is unsure, what moved in the liveliest frame is cropped in place of its guess.
_WEIGHT_OF_MOTION = 0.3


class Located(NamedTuple):
    """A usable frame, and what each source says of it.

    `record` is None if no detector saw it, and `found` if the finder did not look.
    """

    row: int
    photo: Photo
    record: tuple[Box, ...] | None
    motion: Motion
    found: tuple[Box, ...] | None = None


class Subject(NamedTuple):
    """Something to crop. `weight` is how likely it is the animal, against the burst's others."""

    frame: Located
    box: Box
    weight: float


def best_of(boxes: Sequence[Box] | None) -> Box | None:
    """The most confident animal or, with none, the most confident box of any kind."""
    return min(boxes or (), key=lambda box: box.kind != "animal", default=None)


def best_box(frame: Located, fill_in: bool) -> Box | None:
    """A frame's one box: its record's, else the finder's, else, with `fill_in`, its motion's."""
    if frame.record is not None:
        return best_of(frame.record)
    if frame.found is not None:
        return best_of(confident(frame.found))
    return frame.motion.box if fill_in else None


def subjects_of(frames: Sequence[Located]) -> list[Subject]:
    """All that is worth a crop in a burst: a detector's boxes, else the finder's, or what moved."""
    recorded = [
        Subject(frame, box, math.sqrt(max(box.width * box.height, 1e-6)) * box.confidence)
        for frame in frames
        for box in frame.record or ()
    ]
    # A person beside an animal says nothing of its species.
    animals = [subject for subject in recorded if subject.box.kind == "animal"]
    moved = [Subject(each, each.motion.box, each.motion.peak) for each in frames if each.motion.box]
    return animals or recorded or _found_subjects(frames, moved) or moved


def _found_subjects(frames: Sequence[Located], moved: list[Subject]) -> list[Subject]:
    found = [Subject(each, box, box.confidence) for each in frames for box in each.found or ()]
    if not found:
        return []
    best = max(found, key=lambda subject: subject.weight)
    if confident((best.box,)) or not moved:
        return [best]
    return [max(moved, key=lambda subject: subject.weight)._replace(weight=_WEIGHT_OF_MOTION)]
