"""Thumbnails and plots, as data addresses."""

import base64
import io
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import pandas as pd
from PIL import ImageDraw

from trapline.arrays import Floats
from trapline.imaging.finding import with_found_boxes
from trapline.imaging.motion import find_motion, sketch
from trapline.imaging.photos import load_photo
from trapline.imaging.views import list_frames

_WIDTH, _FRAMES = 220, 4
GREEN, ORANGE = "#2f7d5b", "#c9622d"
_DETECTED, _MOVED = "#ffd400", "#35d0ff"


def _address(kind: str, contents: io.BytesIO) -> str:
    return f"data:image/{kind};base64,{base64.b64encode(contents.getvalue()).decode()}"


def thumbnails(burst: pd.DataFrame, found: Floats | None = None, most: int = _FRAMES) -> list[str]:
    """A burst's liveliest frames, with found boxes in yellow, or else motion in blue."""
    burst = with_found_boxes(burst, found)
    # Those with boxes are kept, and in the order in which they were taken.
    burst = burst.loc[
        burst["boxes"].map(bool).sort_values(ascending=False, kind="stable").index[:_FRAMES]
    ]
    burst = burst.sort_index()
    frames = list_frames(burst)
    photos = [
        load_photo(each.path, lambda size: _WIDTH / max(size), each.position) for each in frames
    ]
    usable = [(p.image, boxes) for p, boxes in zip(photos, burst["boxes"], strict=False) if p.image]
    motions = find_motion([sketch(image) for image, _ in usable])
    addresses = []
    liveliest = sorted(range(len(usable)), key=lambda at: (not usable[at][1], -motions[at].peak))
    for at in sorted(liveliest[:most]):
        (image, boxes), motion = usable[at], motions[at]
        image = image.copy()  # A clip's frames are shared with whoever else reads it.
        image.thumbnail((_WIDTH, _WIDTH))
        for box in boxes or filter(None, [motion.box]):
            left, top = box.x * image.width, box.y * image.height
            size = abs(box.width) * image.width, abs(box.height) * image.height
            colour = _MOVED if box.kind == "motion" else _DETECTED
            ImageDraw.Draw(image).rectangle(
                (left, top, left + size[0], top + size[1]), None, colour, 2
            )
        image.save(contents := io.BytesIO(), "JPEG", quality=70)
        addresses.append(_address("jpeg", contents))
    return addresses


@contextmanager
def drawing(width: float, height: float, into: dict[str, str], name: str) -> Iterator[Any]:
    """Yield a figure, and then put its address `into` a dictionary. Users' text stays text."""
    from matplotlib import rc_context
    from matplotlib.figure import Figure

    style: Any = {"svg.hashsalt": "trapline", "svg.fonttype": "none", "text.parse_math": False}
    style |= {"date.converter": "concise", "axes.spines.top": False, "axes.spines.right": False}
    # The browser draws the text, so it is no matter that matplotlib's font lacks a script.
    with rc_context(style), warnings.catch_warnings(action="ignore", category=UserWarning):
        yield (figure := Figure((width, height), layout="constrained"))
        figure.savefig(contents := io.BytesIO(), format="svg", metadata={"Date": None})
    into[name] = _address("svg+xml", contents)


def plot(
    lines: Mapping[str, Sequence[Sequence[float]]], x: str, y: str, diagonal: bool = False
) -> str:
    drawn: dict[str, str] = {}
    with drawing(4.6, 3.0, drawn, y) as figure:
        axes = figure.subplots()
        if diagonal:
            axes.plot([0, 1], [0, 1], color="#bbbbbb", linestyle="--")
        for (name, points), colour in zip(lines.items(), (GREEN, ORANGE), strict=False):
            if len(points):
                marker = "o" if len(points) < 15 else ""
                axes.plot(*zip(*points, strict=True), marker=marker, label=name, color=colour)
        axes.set(xlabel=x, ylabel=y)
        if len(axes.get_legend_handles_labels()[1]) > 1:
            axes.legend(frameon=False)
    return drawn[y]
