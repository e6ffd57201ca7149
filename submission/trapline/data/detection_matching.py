"""Pairing photos with a detector's records, which may have been made on another machine."""

import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Sequence

from trapline.data.camera_names import is_made_by_camera

NO_RECORD = -1
# Cameras name their files in eight characters, and all reuse them. A name this long was given
# by a person or a program, to be unique.
_UNIQUE_NAME = 20

Parts = tuple[str, ...]


def match_files(paths: Iterable[str], files: Iterable[str]) -> list[int]:
    """The number of each photo's record among `files`. A record goes to one photo at most."""
    photos, records = [_parts(path) for path in paths], [_parts(file) for file in files]
    record_of: dict[Parts, int] = {}
    for number, parts in enumerate(records):
        for start in range(1, len(parts)):
            record_of[parts[start:]] = NO_RECORD if parts[start:] in record_of else number
    record_of |= {parts: number for number, parts in enumerate(records) if parts}
    photo_top, record_top = _top_depth(photos), _top_depth([parts for parts in records if parts])

    claims = defaultdict(list)
    for number, photo in enumerate(photos):
        endings = (photo[start:] for start in range(len(photo)))
        shared = next((ending for ending in endings if ending in record_of), None)
        if shared is None or record_of[shared] == NO_RECORD:
            continue
        record = records[record_of[shared]]
        below_tops = max(len(photo) - photo_top, len(record) - record_top)
        if shared == record or (len(shared) >= below_tops and _may_have_moved(shared, record)):
            claims[record_of[shared]].append((len(shared), number))
    matches = [NO_RECORD] * len(photos)
    for claimed, claimants in claims.items():
        (length, number), *rivals = sorted(claimants, reverse=True)
        if not rivals or rivals[0][0] < length:
            matches[number] = claimed
    return matches


def _parts(path: str) -> Parts:
    """Split a path into comparable parts. An absolute one starts with "" or with a drive."""
    first, *rest = re.split(r"[\\/]", unicodedata.normalize("NFC", path).casefold())
    parts = (first, *filter(None, rest)) if path else ()
    return tuple(part for part in parts if part not in (".", ".."))


def _top_depth(paths: Sequence[Parts]) -> int:
    """How many folders all the paths start with."""
    return len(os.path.commonprefix([parts[:-1] for parts in paths]))  # noqa: RUF071


def _may_have_moved(shared: Parts, record: Parts) -> bool:
    """Whether paths that differ above `shared` are one photo, and not two cameras' namesakes."""
    if len(shared[-1]) >= _UNIQUE_NAME:
        return True
    is_absolute = record[0] == "" or record[0].endswith(":")
    return is_absolute and not all(is_made_by_camera(part.upper()) for part in shared[:-1])
