"""The hash of a file's last bytes, by which format 2 identified images. Only migrations use it.

Different images share it where those bytes encode the camera's info bar.
"""

import hashlib
import os
import zlib
from typing import NamedTuple

from trapline.io.files import locate

_TAIL_BYTES = 2048
# Coded sensor noise does not compress. The info bars in the sample data shrink by 8% to 90%.
_MIN_SCENE_COMPRESSION_RATIO = 0.97


class Tail(NamedTuple):
    """`is_distinctive` if the hashed bytes encode part of the scene."""

    hash: int = 0
    file_size: int = 0
    is_distinctive: bool = False


def read_tail(path: str) -> Tail:
    """Return the `Tail` of the file at `path`, or the default one if it cannot be read."""
    try:
        with locate(path).open("rb", buffering=0) as file:
            size = file.seek(0, os.SEEK_END)
            file.seek(max(size - _TAIL_BYTES, 0))
            tail = file.read()
    except (OSError, ValueError):
        return Tail()
    if tail.startswith(b"\xff\xd8"):  # The whole JPEG fits, including its EXIF.
        tail = tail[tail.rfind(b"\xff\xda") :]
    digest = hashlib.blake2b(tail, digest_size=8).digest()
    is_distinctive = len(zlib.compress(tail, 1)) > _MIN_SCENE_COMPRESSION_RATIO * len(tail)
    return Tail(int.from_bytes(digest, signed=True), size, is_distinctive)
