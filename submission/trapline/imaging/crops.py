"""Cutting a network's input out of a photo."""

import numpy as np
from PIL import Image

from trapline.data.frames import Box
from trapline.imaging.photos import Photo, Size

Rectangle = tuple[float, float, float, float]  # left, top, right, bottom, in original pixels

_MAX_GAIN = 6


def square_around(box: Box | None, size: Size, min_side: float, margin: float = 1.0) -> Rectangle:
    """A square on the box's longer side, slid inside the photo. With no box, the centred one."""
    width, height = size
    box = box or Box(0, 0, 1, 1)
    side = min(max(margin * box.width * width, margin * box.height * height, min_side), *size)
    left = min(max((box.x + box.width / 2) * width - side / 2, 0), width - side)
    top = min(max((box.y + box.height / 2) * height - side / 2, 0), height - side)
    return left, top, min(left + side, width), min(top + side, height)


def cut(
    photo: Photo, area: Rectangle, size: Size, resample: int = Image.Resampling.BILINEAR
) -> Image.Image:
    assert photo.image is not None
    left, top, right, bottom = (
        min(edge * photo.image.size[at % 2] / photo.size[at % 2], photo.image.size[at % 2])
        for at, edge in enumerate(area)
    )
    return photo.image.resize(size, resample, (left, top, right, bottom))


def stretch_contrast(image: Image.Image) -> Image.Image:
    """Spread the middle 99% of brightness over the full range, so that night crops show detail."""
    shares = np.cumsum(image.convert("L").histogram()) / (image.width * image.height)
    low, high = np.searchsorted(shares, [0.005, 0.995])
    gain = min(255 / max(high - low, 1), _MAX_GAIN)
    levels = (np.arange(256) - (low + high) / 2) * gain + 127.5
    return image.point(levels.clip(0, 255).round().astype(int).tolist() * 3)
