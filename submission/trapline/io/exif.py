"""The capture time and the orientation that a camera recorded in a file."""

import re
import struct
from collections.abc import Sequence
from datetime import datetime
from pathlib import Path

from PIL import ExifTags, Image

from trapline.io.clips import container_time, is_clip
from trapline.io.files import locate
from trapline.io.image_files import FORMATS

_HYPERFIRE, _HYPERFIRE_TIME, _HYPERFIRE_TIME_AT = b"\x01\xf1", struct.Struct("<6H"), 22


def read_orientation(image: Image.Image) -> int:
    """The EXIF orientation, from 1 to 8. It is 1 if the tag is absent or corrupt."""
    try:
        orientation = image.getexif().get(ExifTags.Base.Orientation, 1)
        return int(orientation) if orientation in range(1, 9) else 1
    except Exception:  # Pillow's metadata parsers raise almost any type on corrupt input.
        return 1


def read_time(path: str) -> datetime | None:
    """The original time, else the digitised, else a Reconyx maker note's, else the plain one.

    Returns None for a corrupt file or corrupt EXIF, and never raises.
    """
    try:
        return container_time(locate(path)) if is_clip(path) else _read_exif_time(locate(path))
    except Exception:  # `load_photo` reports a corrupt file.
        return None


def _read_exif_time(path: Path) -> datetime | None:
    with Image.open(path, formats=FORMATS) as image:
        exif = image.getexif()
        # Tags are parsed lazily. EXIF whose orientation is corrupt is not trusted for a time.
        exif.get(ExifTags.Base.Orientation)
        details = exif.get_ifd(ExifTags.IFD.Exif)
        return (
            _from_text(details.get(ExifTags.Base.DateTimeOriginal))
            or _from_text(details.get(ExifTags.Base.DateTimeDigitized))
            or _from_maker_note(details.get(ExifTags.Base.MakerNote))
            or _from_text(exif.get(ExifTags.Base.DateTime))
        )


def _from_text(stamp: object) -> datetime | None:
    numbers = [int(number) for number in re.findall(r"\d+", str(stamp))[:6]]
    return _valid_time(numbers) if len(numbers) in (3, 5, 6) else None


def _from_maker_note(note: object) -> datetime | None:
    if not isinstance(note, bytes) or not note.startswith(_HYPERFIRE):
        return None
    if len(note) < _HYPERFIRE_TIME_AT + _HYPERFIRE_TIME.size:
        return None
    second, minute, hour, month, day, year = _HYPERFIRE_TIME.unpack_from(note, _HYPERFIRE_TIME_AT)
    return _valid_time((year, month, day, hour, minute, second))


def _valid_time(numbers: Sequence[int]) -> datetime | None:
    year, month, day, hour, minute, second = [*numbers, 0, 0, 0][:6]
    try:
        return datetime(year, month, day, hour, minute, second) if year >= 1900 else None
    except (ValueError, OverflowError):
        return None
