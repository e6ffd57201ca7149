import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import ExifTags, Image
from tests.helpers import photo

from trapline.data.frames import Box
from trapline.imaging import photos
from trapline.imaging.crops import square_around
from trapline.imaging.photos import load_photo
from trapline.imaging.views import Frame, cut_tiles, decode
from trapline_schema.manifest import View

SQUARE = View("square", 32, 32, min_crop=20)


def tile(path, boxes=None, view=SQUARE):
    return cut_tiles(view, decode([Frame(0, str(path), 0, boxes)], [view]).frames)[0].pixels.astype(
        int
    )


@pytest.mark.parametrize(
    ("damage", "status", "reason"),
    [
        (lambda data: b"", "unreadable", "empty"),
        (lambda data: b"not a photo", "unreadable", "not an image"),
        (lambda data: data[: len(data) // 2], "unreadable", "ends after"),
        (lambda data: data[: len(data) // 2] + bytes(len(data)), "unreadable", "ends after"),
        (lambda data: data[: len(data) * 92 // 100], "truncated", "ends after"),
    ],
)
def test_damage_is_a_status_and_a_reason(tmp_path, damage, status, reason):
    path = photo(tmp_path / "a.jpg", size=(640, 480))
    path.write_bytes(damage(path.read_bytes()))
    loaded = load_photo(path)
    assert (loaded.status, loaded.image is not None) == (status, status == "truncated")
    assert reason in loaded.reason


def test_missing_and_oversized_photos(tmp_path, monkeypatch):
    assert load_photo(tmp_path / "none.jpg").status == "missing"
    monkeypatch.setattr(photos, "MAX_PIXELS", 1000)
    assert "limit of 1,000 pixels" in load_photo(photo(tmp_path / "a.jpg")).reason


def test_a_table_may_spell_the_suffix_in_another_case(tmp_path):
    photo(tmp_path / "a.JPG")
    assert load_photo(tmp_path / "a.jpg").status == "ok"


@pytest.mark.parametrize(("mode", "suffix"), [("CMYK", "jpg"), ("RGBA", "png"), ("L", "jpg")])
def test_other_modes_look_alike(tmp_path, mode, suffix):
    image = Image.open(photo(tmp_path / "a.jpg")).convert(mode)
    image.save(tmp_path / f"b.{suffix}", quality=95)
    image.convert("RGB").save(tmp_path / "c.png")
    assert abs(tile(tmp_path / f"b.{suffix}") - tile(tmp_path / "c.png")).mean() < 3


def test_boxes_refer_to_the_upright_photo(tmp_path):
    upright, exif = photo(tmp_path / "a.jpg"), Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    Image.open(upright).rotate(90, expand=True).save(tmp_path / "b.jpg", exif=exif, quality=95)
    boxes = (Box(0.6, 0.1, 0.3, 0.3),)
    assert abs(tile(upright, boxes) - tile(tmp_path / "b.jpg", boxes)).mean() < 3
    assert abs(tile(upright, boxes) - tile(upright)).mean() > 20


def test_decoding_is_at_the_smallest_scale_that_serves(tmp_path):
    loaded = load_photo(photo(tmp_path / "a.jpg", size=(2048, 1536)), lambda size: 299 / size[1])
    assert (loaded.size, loaded.image.size) == ((2048, 1536), (512, 384))


@pytest.mark.parametrize(
    ("box", "size", "area"),
    [
        (None, (2000, 1000), (500, 0, 1500, 1000)),
        (None, (600, 1000), (0, 200, 600, 800)),
        (Box(0.45, 0.45, 0.1, 0.1), (2000, 1000), (775, 275, 1225, 725)),
        (Box(0, 0, 0.05, 0.6), (2000, 1000), (0, 0, 600, 600)),
        (Box(0.1, 0.4, 0.9, 0.2), (2000, 1000), (600, 0, 1600, 1000)),
    ],
)
def test_the_published_square(box, size, area):
    assert square_around(box, size, 450) == pytest.approx(area)


@given(st.lists(st.floats(0, 1), min_size=4, max_size=4), st.tuples(*[st.integers(1, 5000)] * 2))
def test_the_square_is_inside_the_photo_and_holds_a_box_that_fits(shares, size):
    x, y = shares[:2]
    box = Box(x, y, shares[2] * (1 - x), shares[3] * (1 - y))
    left, top, right, bottom = square_around(box, size, 450)
    assert 0 <= left < right <= size[0] and 0 <= top < bottom <= size[1]
    assert right - left == pytest.approx(bottom - top)
    assert right - left >= min(450, *size) - 1e-6
    if max(box.width * size[0], box.height * size[1]) <= min(size):
        assert left - 1e-6 <= x * size[0] and (x + box.width) * size[0] <= right + 1e-6
        assert top - 1e-6 <= y * size[1] and (y + box.height) * size[1] <= bottom + 1e-6


def test_real_awkward_photos(samples):
    view = View("whole", 64, 48)
    upright = tile(samples / "awkward/african_elephants.jpg", view=view)
    for name in ("cmyk", "with_exif_orientation"):
        other = tile(samples / f"awkward/african_elephants_{name}.jpg", view=view)
        assert np.corrcoef(upright.ravel(), other.ravel())[0, 1] > 0.97
