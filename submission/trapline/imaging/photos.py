"""The one way from a file to upright RGB pixels. A failure is a status, never an exception."""

import io
import math
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image, UnidentifiedImageError

from trapline.imaging.clips import read_clip
from trapline.io.clips import is_clip
from trapline.io.exif import read_orientation
from trapline.io.files import locate
from trapline.io.image_files import FORMATS, JPEG_SIGNATURE, strip_metadata

MAX_PIXELS = 150_000_000
MAX_FILE_BYTES = 500_000_000
MIN_SHARE_OF_ROWS = 0.75
USABLE = ("ok", "truncated")
DISK_FAULT = "the disk cannot deliver the file"

_END_OF_JPEG = b"\xff\xd9"
_TO_UPRIGHT = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}

Size = tuple[int, int]


@dataclass(frozen=True)
class Photo:
    """A decoded file. `status` is ok, truncated (but used), missing or unreadable.

    `image` may have been decoded at a reduced scale; `size` is the upright original's.
    """

    status: str
    reason: str = ""
    image: Image.Image | None = None
    size: Size = (0, 0)

    @property
    def verdict(self) -> str:
        return f"{self.status}: {self.reason}" if self.reason else self.status


def load_photo(
    path: str | Path, scale_needed: Callable[[Size], float] = lambda _: 1.0, position: int = 0
) -> Photo:
    """Decode a file's picture at `position`, reduced to no less than `scale_needed(its size)`."""
    try:
        if is_clip(path):
            return _frame_of_clip(locate(path), scale_needed, position)
        data = _read(locate(path))
        try:
            return _decode(data, scale_needed, position)
        except Exception:  # Pillow's metadata parsers raise almost any type on corrupt input.
            return _decode(strip_metadata(data), scale_needed, position)
    except (FileNotFoundError, NotADirectoryError):
        return Photo("missing", "there is no such file")
    except UnidentifiedImageError:
        return Photo("unreadable", "the file is not an image")
    except Image.DecompressionBombError:
        return Photo("unreadable", f"the image is past the limit of {MAX_PIXELS:,} pixels")
    except (OSError, ValueError, SyntaxError, EOFError) as error:
        disk_fault = getattr(error, "strerror", None)
        return Photo("unreadable", f"{DISK_FAULT} ({disk_fault})" if disk_fault else str(error))
    except Exception as error:  # Decoders raise almost any type on corrupt input.
        return Photo("unreadable", f"the decoder failed ({type(error).__name__}: {error})")


def _frame_of_clip(path: Path, scale_needed: Callable[[Size], float], position: int) -> Photo:
    if not path.stat().st_size:
        raise ValueError("the file is empty")
    frames, share, size, _ = read_clip(path, scale_needed)
    if share == 1:
        return Photo("ok", "", frames[position], size)
    reason = f"the file ends after {share:.0%} of its frames"
    if share < MIN_SHARE_OF_ROWS:
        return Photo("unreadable", reason)
    return Photo("truncated", reason, frames[position], size)


def _read(path: Path) -> bytes:
    size = path.stat().st_size
    if not size:
        raise ValueError("the file is empty")
    if size > MAX_FILE_BYTES:
        raise ValueError(f"the file is past the limit of {MAX_FILE_BYTES:,} bytes")
    data = path.read_bytes()
    # A card that loses power leaves the rest of the file as zeros, which would decode as noise.
    return data.rstrip(b"\0") if data.startswith(JPEG_SIGNATURE) else data


def _decode(data: bytes, scale_needed: Callable[[Size], float], position: int) -> Photo:
    image, size, turn = _open(data, scale_needed, position)
    status, reason = "ok", ""
    try:
        image.load()
    except OSError:
        if image.format not in ("JPEG", "MPO"):
            raise
        image, size, turn = _open(data + _END_OF_JPEG, scale_needed, position)
        share = _share_of_rows_decoded(image)
        status, reason = "truncated", f"the file ends after {share:.0%} of its rows"
        if share < MIN_SHARE_OF_ROWS:
            return Photo("unreadable", reason)
    if image.mode.startswith("I;16"):
        image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
    if image.mode != "RGB":
        image = image.convert("RGB")
    return Photo(status, reason, image if turn is None else image.transpose(turn), size)


def _open(
    data: bytes, scale_needed: Callable[[Size], float], position: int
) -> tuple[Image.Image, Size, Image.Transpose | None]:
    image = Image.open(io.BytesIO(data), formats=FORMATS)
    image.seek(position)
    width, height = image.size
    if width * height > MAX_PIXELS:
        raise Image.DecompressionBombError
    if image.format == "PNG":
        # Its EXIF may follow its pixels, whose errors `read_orientation` must not suppress.
        image.load()
    # Pillow turns a TIFF upright itself.
    orientation = 1 if image.format == "TIFF" else read_orientation(image)
    size = (height, width) if orientation in (5, 6, 7, 8) else (width, height)
    scale = min(1.0, scale_needed(size))
    image.draft(None, (math.ceil(width * scale), math.ceil(height * scale)))
    # In one block, the decoder runs start to finish without taking the interpreter lock.
    image.decodermaxblock = len(data)
    return image, size, _TO_UPRIGHT.get(orientation)


def _share_of_rows_decoded(image: Image.Image) -> float:
    """How much of a truncated JPEG is there: libjpeg fills the rest with one flat colour."""
    pixels = np.asarray(image)
    differs = (pixels != pixels[-1, -1]).reshape(len(pixels), -1).any(axis=1)
    return (int(np.flatnonzero(differs)[-1]) + 1) / len(pixels) if differs.any() else 0.0
