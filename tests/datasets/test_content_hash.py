"""The content hash ignores metadata and nothing else."""

import io
import shutil
from itertools import combinations

import av
import numpy as np
import pandas as pd
import pytest
from PIL import ExifTags, Image, PngImagePlugin
from tests.helpers import frames_of, photo

from trapline_train.datasets import hash_cache
from trapline_train.datasets.content_hash import NO_HASH, compute_content_hash
from trapline_train.datasets.copies import Pictures
from trapline_train.datasets.tail_hash import read_tail

PIXELS = np.random.default_rng(0).integers(0, 256, (96, 128, 3), np.uint8)


@pytest.fixture
def hash_bytes(tmp_path):
    def write_and_hash(data, suffix=".jpg"):
        (path := tmp_path / f"file{suffix}").write_bytes(data)
        return compute_content_hash(str(path))

    return write_and_hash


def encode_image(pixels, image_format="JPEG", **options):
    Image.fromarray(pixels).save(buffer := io.BytesIO(), image_format, **options)
    return buffer.getvalue()


def build_segment(marker, payload):
    return bytes([0xFF, marker]) + (len(payload) + 2).to_bytes(2) + payload


@pytest.mark.parametrize("options", [{}, {"progressive": True}, {"restart_marker_rows": 1}])
def test_jpeg_hash_ignores_metadata_segments_and_trailing_data(hash_bytes, options):
    data = encode_image(PIXELS, **options)
    thumbnail = build_segment(0xE1, b"Exif\0\0" + encode_image(PIXELS[:8, :8]))
    comment, last_scan = build_segment(0xFE, b"fox \xff\xd9"), data.rindex(b"\xff\xda")
    variants = [
        data[:2] + thumbnail + data[2:],
        data[:2] + data[20:],  # without APP0
        data[:last_scan] + comment + data[last_scan:],
        data + bytes(5000),
        data + thumbnail,
    ]
    assert {hash_bytes(variant) for variant in variants} == {hash_bytes(data)}


@pytest.mark.parametrize("marker", [b"\xff\xdb", b"\xff\xc0", b"\xff\xc4", b"\xff\xda"])
def test_jpeg_hash_covers_tables_frame_header_and_scan(hash_bytes, marker):
    data = encode_image(PIXELS)
    changed = bytearray(data)
    changed[data.index(marker) + (6 if marker != b"\xff\xda" else 100)] ^= 1
    assert hash_bytes(bytes(changed)) != hash_bytes(data)


@pytest.mark.parametrize("image_format", ["JPEG", "PNG", "TIFF", "WEBP", "BMP"])
def test_hash_depends_on_pixels_and_not_on_tags(hash_bytes, image_format):
    exif, info = Image.Exif(), PngImagePlugin.PngInfo()
    exif[ExifTags.Base.DateTime] = "2024:05:01 10:00:00"
    info.add_text("Subject", "fox")
    other_pixels = PIXELS.copy()
    other_pixels[40:48, 40:48] = 0
    expected = hash_bytes(encode_image(PIXELS, image_format))
    assert hash_bytes(encode_image(PIXELS, image_format, exif=exif, pnginfo=info)) == expected
    assert hash_bytes(encode_image(other_pixels, image_format)) != expected


@pytest.mark.parametrize("suffix", [".mp4", ".avi", ".mkv"])
def test_video_hash_depends_on_frames_and_not_on_tags(tmp_path, suffix):
    def hash_video(frames, **tags):
        with av.open(path := tmp_path / f"video{suffix}", "w") as container:
            container.metadata.update(tags)
            stream = container.add_stream("mpeg4", 5, width=128, height=96)
            for pixels in frames:
                container.mux(stream.encode(av.VideoFrame.from_ndarray(pixels, "rgb24")))
            container.mux(stream.encode())
        return compute_content_hash(str(path))

    expected = hash_video([PIXELS] * 3)
    assert hash_video([PIXELS] * 3, title="fox", creation_time="2024-05-01T10:00:00") == expected
    assert hash_video([PIXELS, ~PIXELS, PIXELS]) != expected


def test_corrupt_files_have_distinct_hashes_and_empty_ones_none(hash_bytes, tmp_path):
    data = encode_image(PIXELS)
    contents = [data, data[:3000], data[:100], data[:2], b"text", b"other text"]
    hashes = [hash_bytes(content) for content in contents] + [hash_bytes(b"no video", ".mp4")]
    assert len({*hashes, NO_HASH}) == len(hashes) + 1
    assert hash_bytes(b"") == compute_content_hash(str(tmp_path / "absent.jpg")) == NO_HASH


def test_real_images_with_one_tail_hash_have_distinct_content_hashes(samples):
    paths = list(map(str, (samples / "originals").iterdir()))
    tails = [read_tail(path) for path in paths]
    collisions = [first for first, second in combinations(tails, 2) if first.hash == second.hash]
    assert collisions and not any(tail.is_distinctive for tail in collisions)
    assert len(set(map(compute_content_hash, paths))) == len(paths)


def test_unchanged_files_are_not_hashed_again(tmp_path, monkeypatch):
    paths = pd.Series([str(photo(tmp_path / f"{seed}.jpg", seed=seed)) for seed in range(3)])
    expected, read_paths = hash_cache.get_content_hashes(paths), []

    def record_read(path):
        read_paths.append(path)
        return compute_content_hash(path)

    monkeypatch.setattr(hash_cache, "compute_content_hash", record_read)
    shutil.copy2(paths[0], paths[2])
    assert hash_cache.get_content_hashes(paths).tolist() == expected[[0, 1, 0]].tolist()
    assert read_paths == [paths[2]]


def test_tagging_keeps_the_training_digest_and_the_duplicates(tmp_path):
    paths = [photo(tmp_path / f"{index}.jpg", seed=seed) for index, seed in enumerate([0, 1, 0])]
    paths += [photo(tmp_path / f"black-{index}.jpg", "black") for index in range(2)]
    frames, is_selected = frames_of(range(5), paths=paths), np.ones(5, bool)
    expected = Pictures(frames).digest(is_selected)
    photo(paths[2], taken="2024:05:01 10:00:00")
    assert Pictures(frames).digest(is_selected) == expected
    assert Pictures(frames).originals.tolist() == [0, 1, 0, 3, 4]
    photo(paths[1], seed=5)
    assert Pictures(frames).digest(is_selected) != expected
