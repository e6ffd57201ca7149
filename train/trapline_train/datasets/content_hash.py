"""The identity of an image or a video: a 64-bit hash of its image data, without its metadata.

Surveys and runs store these hashes, so a change to any of them needs a migration.
"""

import hashlib
import io
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from PIL import Image

from trapline.imaging.photos import MAX_FILE_BYTES
from trapline.io.clips import is_clip, open_clip
from trapline.io.files import locate
from trapline.io.image_files import FORMATS, JPEG_SIGNATURE, strip_metadata

NO_HASH = 0
_START_OF_SCAN, _END_OF_IMAGE = 0xDA, 0xD9
# APP0 to APP15, and COM.
_METADATA_MARKERS = {*range(0xE0, 0xF0), 0xFE}
# A stuffed zero, a restart marker and a fill byte belong to the entropy-coded data.
_MARKER = re.compile(rb"\xff[^\x00\xd0-\xd7\xff]")
_BLOCK_BYTES = 1 << 20


def compute_content_hash(path: str) -> int:
    """Return the hash of the file at `path`, or NO_HASH if it is empty or cannot be read.

    A corrupt file, in which the image data cannot be located, is hashed whole.
    """
    try:
        file = locate(path)
        if not file.stat().st_size:
            return NO_HASH
        try:
            return _hash_blocks(_read_video_packets(file) if is_clip(file) else _read_image(file))
        except Exception as error:  # Decoders raise almost any type on corrupt input.
            if isinstance(error, OSError) and error.errno:
                raise
            with file.open("rb") as stream:
                return _hash_blocks(iter(lambda: stream.read(_BLOCK_BYTES), b""))
    except (OSError, ValueError):
        return NO_HASH


def _hash_blocks(blocks: Iterable[bytes | memoryview]) -> int:
    digest, byte_count = hashlib.sha256(), 0
    for block in blocks:
        digest.update(block)
        byte_count += len(block)
    if not byte_count:
        raise ValueError("the file has no image data")
    return int.from_bytes(digest.digest()[:8], signed=True)


def _read_video_packets(path: Path) -> Iterator[memoryview]:
    with open_clip(path) as stream:
        yield from (memoryview(packet) for packet in stream.container.demux(stream) if packet.size)


def _read_image(path: Path) -> Iterator[bytes | memoryview]:
    """Yield a JPEG's coded data. Other formats are decoded, as their layout varies by writer."""
    if path.stat().st_size > MAX_FILE_BYTES:
        raise ValueError(f"the file is larger than {MAX_FILE_BYTES} bytes")
    if (data := path.read_bytes()).startswith(JPEG_SIGNATURE):
        yield from read_jpeg_segments(data)
        return
    with Image.open(io.BytesIO(strip_metadata(data)), formats=FORMATS) as image:
        yield image.tobytes()
        yield ascii((image.mode, image.size, image.getpalette())).encode()


def read_jpeg_segments(data: bytes) -> Iterator[memoryview]:
    """Yield the tables, the frame header and the scans, up to the first end-of-image marker."""
    if not data.startswith(JPEG_SIGNATURE):
        raise ValueError("the file is not a JPEG")
    view, has_scan = memoryview(data), False
    match = _MARKER.search(data, len(JPEG_SIGNATURE))
    while match and (marker := match[0][1]) != _END_OF_IMAGE:
        start, offset = match.span()
        end = offset + int.from_bytes(data[offset : offset + 2])
        match = _MARKER.search(data, end)
        if marker == _START_OF_SCAN:
            end, has_scan = match.start() if match else len(data), True
        if marker not in _METADATA_MARKERS:
            yield view[start:end]
    if not has_scan:
        raise ValueError("the JPEG has no scan")
