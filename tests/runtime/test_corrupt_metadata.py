"""No exception from one image may end a run."""

import io
import struct
import subprocess
import sys
import warnings
from datetime import datetime

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import ExifTags, Image

from trapline.imaging import photos
from trapline.imaging.photos import load_photo
from trapline.imaging.views import Frame, cut_tiles, decode
from trapline.io.exif import read_time
from trapline_schema.manifest import View
from trapline_train.datasets.content_hash import NO_HASH, compute_content_hash
from trapline_train.datasets.keywords import read_species

XMP = b'<?xml version="1.0" encoding="utf-8"?><x><subject><li>fox</li></subject></x>'
VIEWS = (View("subjects", 16, 16), View("square", 16, 16))
WARNING_ACTIONS = pytest.mark.parametrize("action", ["error", "ignore"])


def encode_image(image_format="JPEG", orientation=1):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    exif[ExifTags.Base.XResolution] = 72.0
    exif[ExifTags.Base.ResolutionUnit] = 2
    exif.get_ifd(ExifTags.IFD.Exif)[ExifTags.Base.DateTimeOriginal] = "2024:01:02 03:04:05"
    pixels = np.random.default_rng(0).integers(0, 256, (24, 32, 3), np.uint8)
    buffer = io.BytesIO()
    Image.fromarray(pixels).save(buffer, image_format, exif=exif, xmp=XMP)
    return buffer.getvalue()


JPEG = encode_image()
EXIF_START = JPEG.index(b"Exif\0\0")
EXIF_END = EXIF_START - 2 + int.from_bytes(JPEG[EXIF_START - 2 : EXIF_START])


@st.composite
def mutate_jpeg(draw, start, stop):
    data = bytearray(JPEG)
    mutations = st.tuples(st.integers(start, stop - 1), st.integers(0, 12) | st.integers(0, 255))
    for offset, value in draw(st.lists(mutations, min_size=1, max_size=4)):
        data[offset] = value
    return bytes(data)


def write_corrupt_orientation(path):
    data = bytearray(encode_image(orientation=6))
    entry_offset = data.index(struct.pack(">HHI", ExifTags.Base.Orientation, 3, 1))
    data[entry_offset + 4] = 0x7F  # The value count, which now exceeds the file size.
    path.write_bytes(data)
    return path


@WARNING_ACTIONS
def test_corrupt_orientation_gives_pixels_without_orientation_or_time(tmp_path, action):
    (intact_path := tmp_path / "intact.jpg").write_bytes(encode_image(orientation=6))
    assert load_photo(intact_path).size == (24, 32)
    assert read_time(str(intact_path)) == datetime(2024, 1, 2, 3, 4, 5)
    path = write_corrupt_orientation(tmp_path / "corrupt.jpg")
    with warnings.catch_warnings(action=action):
        loaded, time = load_photo(path), read_time(str(path))
    assert (loaded.status, loaded.size, time) == ("ok", (32, 24), None)


def test_corrupt_exif_prints_no_pillow_warning(tmp_path):
    path = write_corrupt_orientation(tmp_path / "a.jpg")
    code = f"from trapline.imaging.photos import *; print(load_photo({str(path)!r}).status)"
    result = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert (result.stdout, result.stderr) == ("ok\n", "")


@WARNING_ACTIONS
@settings(max_examples=300)
@given(data=mutate_jpeg(EXIF_START, EXIF_END))
def test_exif_mutations_preserve_the_pixels(shared, action, data):
    (path := shared / "mutated-exif.jpg").write_bytes(data)
    with warnings.catch_warnings(action=action):
        loaded, time = load_photo(path), read_time(str(path))
    assert loaded.status == "ok"
    assert time is None or time.year >= 1900
    # A mutation may yield another valid orientation.
    original = Image.open(io.BytesIO(JPEG))
    orientations = [original, *map(original.transpose, Image.Transpose)]
    assert loaded.image.tobytes() in [image.tobytes() for image in orientations]


@WARNING_ACTIONS
@settings(max_examples=200)
@given(data=mutate_jpeg(0, JPEG.rindex(b"\xff\xda") + 14))
def test_header_mutations_raise_in_no_reader(shared, action, data):
    (path := shared / "mutated-header.jpg").write_bytes(data)
    (intact_path := shared / "intact.jpg").write_bytes(JPEG)
    frames = [Frame(0, str(path), 0, None), Frame(1, str(intact_path), 0, None)]
    with warnings.catch_warnings(action=action):
        loaded = load_photo(path, lambda _: 0.01)
        decoded = decode(frames, VIEWS)
        assert all(cut_tiles(view, decoded.frames) for view in VIEWS)
        assert isinstance(read_time(str(path)), datetime | None)
        assert len(read_species(pd.Series([str(path)]), None)) <= 1
    assert decoded.statuses[1] == "ok"
    assert (loaded.status in photos.USABLE) == (loaded.image is not None)
    assert loaded.status == "ok" or loaded.reason
    assert compute_content_hash(str(path)) != NO_HASH


def test_unexpected_decoder_exception_is_a_status(tmp_path, monkeypatch):
    (path := tmp_path / "a.jpg").write_bytes(JPEG)
    monkeypatch.setattr("PIL.ImageFile.ImageFile.load", lambda _: [][0])
    assert load_photo(path).verdict.startswith("unreadable: the decoder failed (IndexError")


def test_truncated_png_is_unreadable(tmp_path):
    buffer = io.BytesIO()
    Image.open(io.BytesIO(JPEG)).save(buffer, "PNG")
    (path := tmp_path / "a.png").write_bytes(buffer.getvalue()[:-600])
    assert load_photo(path).status == "unreadable"


@pytest.mark.parametrize("image_format", ["PNG", "WEBP"])
def test_corrupt_exif_chunk_preserves_the_pixels(tmp_path, image_format):
    data = bytearray(encode_image(image_format))
    expected = Image.open(io.BytesIO(data)).tobytes()
    data[data.index(b"2024:01")] ^= 0xFF  # In a PNG, this also invalidates the chunk's CRC.
    (path := tmp_path / "image").write_bytes(data)
    loaded = load_photo(path)
    assert (loaded.status, loaded.image.tobytes()) == ("ok", expected)


@pytest.mark.parametrize("tag", [ExifTags.Base.Orientation, ExifTags.Base.XResolution])
@pytest.mark.parametrize("compression", ["raw", "tiff_lzw"])
def test_corrupt_tiff_tag_preserves_the_pixels(tmp_path, tag, compression):
    original = Image.open(io.BytesIO(JPEG)).convert("RGB")
    path = tmp_path / "a.tif"
    original.save(
        path, tiffinfo={ExifTags.Base.Orientation: 1}, dpi=(72, 72), compression=compression
    )
    data = bytearray(path.read_bytes())
    field_type = 3 if tag == ExifTags.Base.Orientation else 5
    data[data.index(struct.pack("<HHI", tag, field_type, 1)) + 6] = 0x7F  # The value count.
    path.write_bytes(data)
    loaded = load_photo(path)
    assert (loaded.status, loaded.image.tobytes()) == ("ok", original.tobytes())
