"""What identifies each image's file, so that it is recognised under any name.

size, modified, changed   the file's size, mtime and ctime; it is read again if one differs
picture       its content hash, which is 0 for an empty or missing file
fingerprint   see fingerprints.py; 0 if the image is uniform or cannot be decoded
contents      the content hash combined with the orientation: all that a model's result depends on
taken         its own time, before any correction
tail_hash, has_distinctive_tail       what format 2 stored as `picture`; see tail_hash.py

Snapshots of format 2 have only `size`, `modified`, `taken`, and another `picture` and `contents`.
"""

import hashlib
from contextlib import suppress
from datetime import datetime
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image

from trapline.io.clips import is_clip, open_clip
from trapline.io.exif import read_orientation, read_time
from trapline.io.files import locate
from trapline.io.image_files import FORMATS
from trapline_survey.fingerprints import NO_FINGERPRINT, compute_fingerprint
from trapline_train.datasets.content_hash import NO_HASH, compute_content_hash
from trapline_train.datasets.hash_cache import map_files, read_file_stat
from trapline_train.datasets.tail_hash import read_tail

_STAT_COLUMNS = ["size", "modified", "changed"]
_CONTENT_DTYPE = np.dtype(
    [
        *((name, "i8") for name in ("picture", "fingerprint", "contents", "tail_hash")),
        ("has_distinctive_tail", "?"),
        ("taken", "M8[us]"),
    ]
)
FILE_COLUMNS = [*_STAT_COLUMNS, *(_CONTENT_DTYPE.names or ())]
_UNREADABLE = (NO_HASH, NO_FINGERPRINT, 0, 0, False, None)


def has_content_hashes(photos: pd.DataFrame) -> bool:
    """False for the `photos` of a snapshot that format 2 wrote."""
    return "fingerprint" in photos


def describe_files(
    names: pd.Series, paths: pd.Series, previous: pd.DataFrame | None = None
) -> pd.DataFrame:
    """Return the `FILE_COLUMNS` of each file. Those unchanged since `previous` are not read."""
    stats = np.fromiter(map(read_file_stat, paths), (np.int64, len(_STAT_COLUMNS)), len(paths))
    contents = np.array([_UNREADABLE], _CONTENT_DTYPE).repeat(len(paths))
    is_pending = stats[:, 0] > 0
    if previous is not None and has_content_hashes(previous):
        rows = pd.Index(previous["file_name"]).get_indexer(names)
        is_cached = (rows >= 0) & (previous[_STAT_COLUMNS].to_numpy()[rows] == stats).all(axis=1)
        is_cached &= previous["picture"].to_numpy()[rows] != NO_HASH
        for name in _CONTENT_DTYPE.names or ():
            contents[name][is_cached] = previous[name].to_numpy()[rows[is_cached]]
        is_pending &= ~is_cached
    results = map_files(_read_file, paths[is_pending].tolist())
    contents[is_pending] = np.fromiter(results, _CONTENT_DTYPE)
    return (
        pd.DataFrame(stats, columns=_STAT_COLUMNS)
        .join(pd.DataFrame(contents))
        .set_axis(names.index)
    )


def _read_file(path: str) -> tuple[int, int, int, int, bool, datetime | None]:
    if (content_hash := compute_content_hash(path)) == NO_HASH:
        return _UNREADABLE
    if is_clip(path):  # A video's first frame may be black, so its hash is its fingerprint.
        fingerprint, orientation = content_hash, _read_rotation(locate(path))
    else:
        fingerprint, orientation = compute_fingerprint(path), _read_exif_orientation(locate(path))
    digest = hashlib.blake2b(ascii((content_hash, orientation)).encode(), digest_size=8).digest()
    contents, tail = int.from_bytes(digest, signed=True), read_tail(path)
    return content_hash, fingerprint, contents, tail.hash, tail.is_distinctive, read_time(path)


def _read_exif_orientation(path: Path) -> int:
    # Pillow's metadata parsers raise almost any type on corrupt input.
    with suppress(Exception), Image.open(path, formats=FORMATS) as image:
        return read_orientation(image)
    return 1


def _read_rotation(path: Path) -> int:
    with suppress(OSError, ValueError), open_clip(path) as stream:
        for frame in stream.container.decode(stream):
            return int(frame.rotation)
    return 0
