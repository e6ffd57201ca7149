"""An image's fingerprint, which confirms that a file was re-encoded or rotated, and not replaced.

It is the mean luminance of eight cells near the top edge, so most of a JPEG is not decoded. Where
those are featureless, as at night, and in other formats, the cells cover the whole image. It is
too coarse to identify an image: one camera's images often share it.
"""

import io
import math
from contextlib import suppress

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from trapline.imaging.photos import MAX_PIXELS, load_photo
from trapline.io.files import locate
from trapline_train.datasets.content_hash import read_jpeg_segments
from trapline_train.datasets.copies import is_uniform

NO_FINGERPRINT = 0
_CELL_COUNT, _STRIP_FRACTION, _MIN_DECODED_SIZE = 8, 1 / 16, 192
_STRIP_GRID, _IMAGE_GRID = (8, 1), (4, 2)
# The top of the strip may be an info bar, which all of a camera model's images share.
_INFO_BAR_FRACTION = 0.55
_ROW_REPEAT_COUNT = 8
_MAX_LUMINANCE_DIFFERENCE = 8
# The markers of a baseline, an extended and a progressive frame header, and its height's bytes.
_FRAME_MARKERS, _HEIGHT_BYTES = (0xC0, 0xC1, 0xC2), slice(5, 7)


def compute_fingerprint(path: str) -> int:
    """Return NO_FINGERPRINT if the image at `path` is uniform or cannot be decoded."""
    with suppress(Exception):  # Decoders raise almost any type on corrupt input.
        cells = _compute_cells(_decode_jpeg_strip(path), _STRIP_GRID, 1, _INFO_BAR_FRACTION)
        if np.ptp(cells) > _MAX_LUMINANCE_DIFFERENCE:
            return _pack_cells(cells)
    if (image := _load_gray_image(path)) is None or is_uniform(image):
        return NO_FINGERPRINT
    return _pack_cells(_compute_cells(image, _IMAGE_GRID))


def verify_fingerprint(path: str, fingerprint: int) -> bool:
    """Whether the image at `path` has about that `fingerprint` under a rotation or reflection."""
    if fingerprint == NO_FINGERPRINT or (image := _load_gray_image(path)) is None:
        return False
    expected = np.frombuffer(int(fingerprint).to_bytes(_CELL_COUNT, signed=True), np.uint8)
    return any(
        np.abs(_compute_cells(variant, *layout) - expected.astype(int)).max()
        <= _MAX_LUMINANCE_DIFFERENCE
        for variant in (image, *map(image.transpose, Image.Transpose))
        for layout in ((_STRIP_GRID, _STRIP_FRACTION, _INFO_BAR_FRACTION), (_IMAGE_GRID, 1, 0))
    )


def _load_gray_image(path: str) -> Image.Image | None:
    image = load_photo(path, lambda size: _MIN_DECODED_SIZE / min(size)).image
    return image.convert("L") if image else None


def _decode_jpeg_strip(path: str) -> Image.Image:
    """Decode a JPEG's top rows, by reducing the height in its frame header."""
    segments: list[bytes | memoryview] = [b"\xff\xd8"]
    height = 0
    for segment in read_jpeg_segments(locate(path).read_bytes()):
        if segment[1] in _FRAME_MARKERS:
            header, height = bytearray(segment), int.from_bytes(segment[_HEIGHT_BYTES])
            header[_HEIGHT_BYTES] = round(height * _STRIP_FRACTION).to_bytes(2)
        segments.append(bytes(header) if segment[1] in _FRAME_MARKERS else segment)
    data = b"".join([*segments, b"\xff\xd9"])
    strip = Image.open(io.BytesIO(data), formats=["JPEG"])
    if strip.mode == "CMYK" or strip.width * height > MAX_PIXELS:
        raise ValueError("the JPEG needs its metadata, or has too many pixels")
    scale = min(1, _MIN_DECODED_SIZE / min(strip.width, height))
    strip.draft("L", (math.ceil(strip.width * scale), math.ceil(strip.height * scale)))
    strip.decodermaxblock = len(data)
    return strip.convert("L")


def _compute_cells(
    image: Image.Image,
    grid: tuple[int, int],
    height_fraction: float = 1,
    skipped_fraction: float = 0,
) -> NDArray[np.uint8]:
    # The box filter takes whole rows, so they are repeated to weight the two that it cuts.
    image = image.resize((grid[0], image.height * _ROW_REPEAT_COUNT), Image.Resampling.BOX)
    bottom = min(image.height, max(3, image.height * height_fraction))
    box = 0, bottom * skipped_fraction, image.width, bottom
    return np.asarray(image.resize(grid, Image.Resampling.BOX, box)).ravel()


def _pack_cells(cells: NDArray[np.uint8]) -> int:
    return int.from_bytes(cells.tobytes(), signed=True) or 1
