"""Image file formats, and the removal of metadata that may be corrupt."""

import warnings
from typing import Literal

from PIL import Image

FORMATS = ("JPEG", "PNG", "TIFF", "BMP", "WEBP")
PHOTO_SUFFIXES = (".jpg", ".jpeg", ".png", ".tif", ".tiff", ".bmp", ".webp")
JPEG_SIGNATURE = b"\xff\xd8"

# APP1 (EXIF, XMP), APP2 (ICC, MPF) and APP13 (IPTC). APP0 and APP14 determine the color space.
_METADATA_MARKERS = (0xE1, 0xE2, 0xED)
_START_OF_SCAN = 0xDA
_PNG_SIGNATURE = b"\x89PNG\r\n\x1a\n"
_TIFF_BYTE_ORDERS: dict[bytes, Literal["little", "big"]] = {b"II*\0": "little", b"MM\0*": "big"}
# Size, sample layout, strips, tiles, palette, and the parameters of each compression.
_TIFF_PIXEL_TAGS = {
    *(256, 257, 258, 259, 262, 266, 273, 277, 278, 279, 284, 292, 293, 317, 320),
    *(322, 323, 324, 325, 338, 339, 347, *range(512, 533)),
}
_SYSTEM_DIRECTORIES = ("__MACOSX", "$RECYCLE.BIN", "System Volume Information", "@eaDir")

# Pillow warns of each corrupt tag without naming the file, and of sizes under trapline's own limit.
# The filters are process-wide because `warnings.catch_warnings` is not thread-safe.
warnings.filterwarnings("ignore", category=UserWarning, module=r"PIL\.\w+ImagePlugin")
warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)


def is_hidden_name(name: str) -> bool:
    """Whether a file or directory `name` is hidden, or belongs to an operating system."""
    return name.startswith(".") or name in _SYSTEM_DIRECTORIES


def strip_metadata(data: bytes) -> bytes:
    """The image file `data` with only what decoding needs. Pillow itself tolerates a WebP's."""
    if data.startswith(JPEG_SIGNATURE):
        return _strip_jpeg_metadata(data)
    if data.startswith(_PNG_SIGNATURE):
        return _strip_png_metadata(data)
    if byte_order := _TIFF_BYTE_ORDERS.get(data[:4]):
        return _strip_tiff_metadata(data, byte_order)
    return data


def _strip_jpeg_metadata(data: bytes) -> bytes:
    segments, offset = [JPEG_SIGNATURE], len(JPEG_SIGNATURE)
    while offset + 4 <= len(data) and data[offset] == 0xFF and data[offset + 1] != _START_OF_SCAN:
        end = offset + 2 + int.from_bytes(data[offset + 2 : offset + 4], "big")
        if data[offset + 1] not in _METADATA_MARKERS:
            segments.append(data[offset:end])
        offset = end
    return b"".join([*segments, data[offset:]])


def _strip_png_metadata(data: bytes) -> bytes:
    chunks, offset = [_PNG_SIGNATURE], len(_PNG_SIGNATURE)
    while offset < len(data):
        end = offset + 12 + int.from_bytes(data[offset : offset + 4], "big")
        if not data[offset + 4 : offset + 5].islower():  # An ancillary type starts in lower case.
            chunks.append(data[offset:end])
        offset = end
    return b"".join(chunks)


def _strip_tiff_metadata(data: bytes, byte_order: Literal["little", "big"]) -> bytes:
    """Rewrite the first page's tag directory in place, so that every offset stays valid."""
    start = int.from_bytes(data[4:8], byte_order) + 2
    end = start + 12 * int.from_bytes(data[start - 2 : start], byte_order)
    entries = [data[offset : offset + 12] for offset in range(start, end, 12)]
    pixel_entries = [
        entry for entry in entries if int.from_bytes(entry[:2], byte_order) in _TIFF_PIXEL_TAGS
    ]
    directory = b"".join(
        [len(pixel_entries).to_bytes(2, byte_order), *pixel_entries, data[end : end + 4]]
    )
    return data[: start - 2] + directory + data[start - 2 + len(directory) :]
