"""From the photos of a burst to the tiles that each network is shown."""

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd
from PIL import Image

from trapline.arrays import Floats, Pixels
from trapline.data.frames import Box
from trapline.imaging.boxes import Located, best_box, best_of, subjects_of
from trapline.imaging.crops import Rectangle, cut, square_around, stretch_contrast
from trapline.imaging.motion import STILL, find_motion, scene_print, sketch
from trapline.imaging.photos import Photo, Size, load_photo
from trapline_schema.manifest import View

FRAMES_AT_ONCE = 10
# Motion is found after decoding, so such photos keep this many tiles' worth of height.
_DETAIL_FOR_MOTION = 1.5


class Frame(NamedTuple):
    """The part of a row of the frames table that leads to its pixels."""

    row: int
    path: str
    position: int
    boxes: tuple[Box, ...] | None


class Tile(NamedTuple):
    """One input of a network: a crop or a `whole` frame, with the weight of its subject."""

    row: int
    pixels: Pixels
    weight: float
    whole: bool = False


@dataclass(frozen=True)
class Decoded:
    """A few frames of one burst: each one's status, and the usable `frames`.

    `motion` is NaN where it was not measured.
    """

    statuses: list[str]
    frames: list[Located]
    motion: float
    scene: Floats | None


def list_frames(table: pd.DataFrame) -> list[Frame]:
    """Number the rows of a part of the frames table from 0."""
    columns = (table[name].tolist() for name in ("path", "position", "boxes"))
    return list(map(Frame, range(len(table)), *columns))


def in_parts(frames: Sequence[Frame]) -> list[Sequence[Frame]]:
    """Cut a sequence into equal parts, so that a long one is never all in memory."""
    count, length = math.ceil(len(frames) / FRAMES_AT_ONCE), len(frames)
    return [frames[at * length // count : (at + 1) * length // count] for at in range(count)]


def decode(frames: Sequence[Frame], views: Collection[View], with_motion: bool = False) -> Decoded:
    """Decode each frame once, as small as the views allow, and measure the motion between them."""
    photos = [
        load_photo(frame.path, partial(_scale_needed, views, frame.boxes), frame.position)
        for frame in frames
    ]
    usable = [(frame, photo) for frame, photo in zip(frames, photos, strict=True) if photo.image]
    with_motion |= any(view.kind == "subjects" for view in views)
    sketches = [sketch(photo.image) for photo in photos if photo.image and with_motion]
    motions = find_motion(sketches) or [STILL] * len(usable)
    located = [
        Located(frame.row, photo, frame.boxes, motion)
        for (frame, photo), motion in zip(usable, motions, strict=True)
    ]
    return Decoded(
        [photo.verdict for photo in photos],
        located,
        max(motion.peak for motion in motions) if len(sketches) > 1 else math.nan,
        scene_print(sketches[-1]) if sketches else None,
    )


def in_more_detail(located: Located, frame: Frame, views: Collection[View]) -> Located:
    """Decode a frame again if the finder's boxes are too small for the scale that it came at."""
    photo = located.photo
    if not (located.found and photo.image) or located.record:
        return located
    needed = min(_scale_needed(views, located.found[:1], photo.size), 1)
    if photo.image.width >= max(view.detail for view in views) * needed * photo.size[0]:
        return located
    again = load_photo(frame.path, lambda _: needed, frame.position)
    return located._replace(photo=again) if again.image else located


def subject_tile(view: View, photo: Photo, box: Box | None) -> Pixels:
    """A tight crop around `box` or, with none, the whole photo."""
    area = _subject_area(view, box, photo.size) if box else (0, 0, *photo.size)
    image = cut(photo, area, (view.width, view.height), Image.Resampling.BICUBIC)
    return np.asarray(stretch_contrast(image))


def _subject_area(view: View, box: Box, size: Size) -> Rectangle:
    return square_around(box, size, view.smallest * min(size), view.margin)


def _frame_area(view: View, box: Box | None, size: Size) -> Rectangle:
    return square_around(box, size, view.min_crop) if view.kind == "square" else (0, 0, *size)


def _scale_needed(views: Collection[View], boxes: Sequence[Box] | None, size: Size) -> float:
    """The smallest scale at which a photo can be decoded without any tile losing detail."""
    scales = []
    for view in views:
        areas = [_frame_area(view, best_of(boxes), size)]
        if view.kind == "subjects":
            areas += [_subject_area(view, box, size) for box in boxes or ()]
            scales.append(_DETAIL_FOR_MOTION * view.height / min(size))
        for left, top, right, bottom in areas:
            scales += [view.width / (right - left), view.height / (bottom - top)]
    return max(scales)


def cut_tiles(view: View, frames: Sequence[Located], fill_in_boxes: bool = False) -> list[Tile]:
    """What a network is shown of a burst. With `fill_in_boxes`, see `best_box`."""
    if view.kind == "subjects":
        return _subject_tiles(view, frames)
    tiles = []
    for frame in frames:
        area = _frame_area(view, best_box(frame, fill_in_boxes), frame.photo.size)
        image = cut(frame.photo, area, (view.width, view.height))
        tiles.append(Tile(frame.row, np.asarray(image), frame.motion.peak + 0.01))
    return tiles


def _subject_tiles(view: View, frames: Sequence[Located]) -> list[Tile]:
    """A crop of each subject, and the whole of the frame that has the best one."""
    if not frames:
        return []
    subjects = subjects_of(frames)
    tiles = [
        Tile(frame.row, subject_tile(view, frame.photo, box), weight)
        for frame, box, weight in subjects
    ]
    if any(frame.found for frame in frames):  # The finder has already described the whole frame.
        return tiles
    best = max(subjects, key=lambda subject: subject.weight, default=None)
    frame, weight = (best.frame, best.weight) if best else (frames[0], 0.0)
    return [*tiles, Tile(frame.row, subject_tile(view, frame.photo, None), weight, whole=True)]


def best_tile(view: View, frames: Sequence[Located]) -> list[Tile]:
    """The one crop that is likeliest to show the animal; with no subject, a whole frame."""
    if not (subjects := subjects_of(frames)):
        return [Tile(each.row, subject_tile(view, each.photo, None), 0.0) for each in frames[:1]]
    frame, box, weight = max(subjects, key=lambda subject: subject.weight)
    return [Tile(frame.row, subject_tile(view, frame.photo, box), weight)]
