"""Opening video clips, with PyAV. A zip does not carry it, so it is imported only when needed."""

import importlib
import re
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path
from typing import Any

import pandas as pd

CLIP_SUFFIXES = (".avi", ".mp4", ".mov", ".m4v", ".mpg", ".mpeg", ".wmv", ".mkv", ".mts", ".asf")
# A playlist under such a name could otherwise make FFmpeg open other files, or the network.
_OPTIONS = {"format_whitelist": "avi,mov,asf,matroska,mpeg,mpegts", "protocol_whitelist": "file"}
_QUICKTIME_SUFFIXES = (".mp4", ".mov", ".m4v")
_XMP_SCAN_BYTES = 1 << 20
_TIME_TAGS = ("com.apple.quicktime.creationdate", "creation_time", "date")
# A container with no time says that it is from the start of 1904 or 1970.
_FIRST_REAL_YEAR = 1971


def is_clip(path: str | Path) -> bool:
    return str(path).lower().endswith(CLIP_SUFFIXES)


def are_clips(names: pd.Series) -> pd.Series:
    return names.str.lower().str.endswith(CLIP_SUFFIXES)


@contextmanager
def open_clip(path: Path, **demuxer_options: str) -> Iterator[Any]:
    """Yield its video stream. Damage raises ValueError."""
    try:
        av = importlib.import_module("av")
    except ImportError:
        raise ValueError("video needs PyAV, which is not installed") from None
    try:
        with (
            path.open("rb") as file,
            av.open(file, container_options=_OPTIONS | demuxer_options) as container,
        ):
            if not container.streams.video or not container.streams.video[0].codec_context:
                raise ValueError("the file has no video that can be decoded")
            yield container.streams.video[0]
    except av.FFmpegError as error:
        raise ValueError(f"the file is not a readable video ({error.strerror})") from None


def container_time(path: Path) -> datetime | None:
    """Cameras write their own clock there, even where the format calls it UTC."""
    try:
        with open_clip(path) as stream:
            tags = stream.metadata | stream.container.metadata
    except (OSError, ValueError):
        return None
    for text in filter(None, map(tags.get, _TIME_TAGS)):
        time = pd.to_datetime(text[:19], format="ISO8601", errors="coerce")
        if len(text) >= len("2024-05-14 07:06") and time.year >= _FIRST_REAL_YEAR:
            return datetime(*time.timetuple()[:6])
    return None


def read_video_xmp(path: Path) -> bytes:
    """The XMP packet embedded in the video at `path`; empty if it has none."""
    if path.suffix.lower() in _QUICKTIME_SUFFIXES:
        with open_clip(path, export_xmp="1") as stream:
            return str(stream.container.metadata.get("xmp", "")).encode()
    # FFmpeg does not export it from AVI, ASF or MPEG, where it precedes or follows the frames.
    with path.open("rb") as file:
        for offset in (max(path.stat().st_size - _XMP_SCAN_BYTES, 0), 0):
            file.seek(offset)
            if packets := re.findall(rb"(?s)<x:xmpmeta.*?</x:xmpmeta>", file.read(_XMP_SCAN_BYTES)):
                return bytes(packets[-1])
    return b""
