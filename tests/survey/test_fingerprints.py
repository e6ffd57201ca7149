"""A fingerprint survives re-encoding, and costs only part of a decode."""

import pytest
from PIL import Image
from tests.survey.cards import BLACK, START, write_image

from trapline_survey import fingerprints
from trapline_survey.fingerprints import NO_FINGERPRINT, compute_fingerprint, verify_fingerprint


@pytest.mark.parametrize("options", [{}, {"progressive": True}, {"restart_marker_rows": 1}])
def test_jpeg_is_not_decoded_whole(tmp_path, monkeypatch, options):
    write_image(source := tmp_path / "source.jpg", 1, START)
    with Image.open(source) as image:
        image.resize((2048, 1536)).save(path := tmp_path / "large.jpg", **options)
    with monkeypatch.context() as patch:
        patch.setattr(fingerprints, "load_photo", None)
        fingerprint = compute_fingerprint(str(path))
    assert verify_fingerprint(str(source), fingerprint)
    write_image(source, 2, START)
    assert not verify_fingerprint(str(source), fingerprint)


def test_only_uniform_and_corrupt_images_have_no_fingerprint(tmp_path):
    write_image(path := tmp_path / "image.jpg", BLACK, START)
    assert compute_fingerprint(str(path)) == NO_FINGERPRINT
    image = Image.new("L", (256, 192))
    image.paste(255, (0, 96, 256, 192))
    for name in ("night.jpg", "night.png"):
        image.save(path := tmp_path / name)
        assert verify_fingerprint(str(path), compute_fingerprint(str(path)))
    path.write_bytes(b"\xff\xd8\xffcorrupt")
    assert compute_fingerprint(str(path)) == NO_FINGERPRINT


def test_images_with_an_info_bar_over_a_black_sky_are_distinguished(tmp_path):
    for name, box in (("first.jpg", (0, 96, 128, 192)), ("second.jpg", (64, 96, 192, 192))):
        image = Image.new("L", (256, 192))
        image.paste(200, box)
        image.paste(255, (0, 0, 100, 4))
        image.save(tmp_path / name)
    fingerprint = compute_fingerprint(str(tmp_path / "first.jpg"))
    assert not verify_fingerprint(str(tmp_path / "second.jpg"), fingerprint)


def test_real_images_match_after_resizing_and_rotation(samples, tmp_path):
    paths = sorted((samples / "originals").iterdir())
    for path in paths:
        with Image.open(path) as image:
            image.draft(None, (image.width // 4, image.height // 4))
            image.transpose(Image.Transpose.ROTATE_90).save(tmp_path / "copy.jpg", quality=50)
        assert verify_fingerprint(str(tmp_path / "copy.jpg"), compute_fingerprint(str(path)))
    assert paths
