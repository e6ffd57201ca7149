"""XMP keywords embedded in videos, where part 3 of the XMP specification puts them."""

import struct

import pytest
from PIL import Image
from tests.datasets.test_label_sources import xmp
from tests.datasets.test_layouts import labels_of
from tests.helpers import clip

from trapline_train.datasets.reading import read_dataset

XMP_UUID = bytes.fromhex("BE7ACFCB97A942E89C71999491E3AFAC")


def encode_box(box_type, payload):
    return struct.pack(">I4s", 8 + len(payload), box_type) + payload


def append_uuid_box(video, packet):
    stale_box = encode_box(b"free", xmp("subject", "hare").encode())
    return video + encode_box(b"uuid", XMP_UUID + packet) + stale_box


def append_user_data_box(video, packet):
    offset = video.rindex(b"moov") - 4
    user_data = encode_box(b"udta", encode_box(b"XMP_", packet))
    return video[:offset] + encode_box(b"moov", video[offset + 8 :] + user_data)


def append_riff_chunk(video, packet):
    body = video[8:] + b"_PMX" + struct.pack("<I", len(packet)) + packet
    return b"RIFF" + struct.pack("<I", len(body)) + body


@pytest.mark.parametrize(
    ("suffix", "codec", "embed_packet"),
    [
        ("MP4", "libx264", append_uuid_box),
        ("mov", "libx264", append_user_data_box),
        ("AVI", "mjpeg", append_riff_chunk),
    ],
)
def test_embedded_keywords_label_a_video(tmp_path, suffix, codec, embed_packet):
    paths = [tmp_path / f"north/{index}.{suffix}" for index in range(4)]
    for path, species in zip(paths, ("raccoon", "Rothörnchen", "raccoon", None), strict=True):
        clip(path, [Image.new("RGB", (64, 48))], codec, frames_each=2)
        if species:
            packet = xmp("hierarchicalSubject", f"Species|{species}").encode()
            path.write_bytes(embed_packet(path.read_bytes(), packet))
    paths[2].with_suffix(".xmp").write_text(xmp("hierarchicalSubject", "Species|coyote"))
    (tmp_path / f"north/corrupt.{suffix}").write_bytes(b"not a video")
    assert labels_of(read_dataset(tmp_path)) == {
        f"north/0.{suffix}": {"raccoon"},
        f"north/1.{suffix}": {"Rothörnchen"},
        f"north/2.{suffix}": {"coyote"},
    }
