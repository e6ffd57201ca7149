"""A survey's photos as a browser can show them. The files are only ever read."""

import io

from PIL import Image

from trapline.imaging.crops import cut, square_around
from trapline.imaging.photos import Photo, load_photo
from trapline.io.files import locate
from trapline_survey.snapshot import Snapshot

_CROP_SIDE, _MARGIN, _SMALLEST = 256, 1.3, 0.15


class NoPictureError(Exception):
    """A photo cannot be shown. The message says why, in words for the page."""


def whole_photo(snapshot: Snapshot, row: int) -> bytes:
    """A JPEG, upright and in full detail."""
    path = locate(snapshot.path(row))
    if snapshot.photos["status"].iat[row] == "ok" and path.is_file():
        with path.open("rb") as file:
            if (start := file.read(2)) == b"\xff\xd8":  # A browser turns it upright itself.
                return start + file.read()
    photo = _require(snapshot, row, load_photo(path, position=snapshot.position(row)))
    assert photo.image
    return _as_jpeg(photo.image)


def crop_of_burst(snapshot: Snapshot, burst: int) -> bytes:
    """A JPEG of the burst's surest box or, with none, of its first usable photo."""
    rows = [row for row in snapshot.rows_of(burst) if snapshot.usable[row]]
    boxed = [(box, row) for row in rows for box in snapshot.boxes_of(row)]
    whole = None, (rows or snapshot.rows_of(burst))[0]
    box, row = max(boxed, key=lambda each: each[0].confidence) if boxed else whole

    def area(size: tuple[int, int]) -> tuple[float, float, float, float]:
        return square_around(box, size, _SMALLEST * min(size), _MARGIN) if box else (0, 0, *size)

    photo = load_photo(
        snapshot.path(row),
        lambda size: _CROP_SIDE / (area(size)[2] - area(size)[0]),
        snapshot.position(row),
    )
    left, top, right, bottom = area(_require(snapshot, row, photo).size)
    size = _CROP_SIDE, max(round(_CROP_SIDE * (bottom - top) / (right - left)), 1)
    return _as_jpeg(cut(photo, (left, top, right, bottom), size))


def explain_missing_folder(snapshot: Snapshot) -> str:
    """Why no photo can be shown; empty while their folder is there."""
    if snapshot.folder.is_dir() and any(snapshot.folder.iterdir()):
        return ""
    return (
        f"The photos' folder {snapshot.folder} is not there. Is its disk unplugged? "
        "If it has moved, repeat `trapline predict` with its new place."
    )


def _require(snapshot: Snapshot, row: int, photo: Photo) -> Photo:
    if not photo.image:
        name = snapshot.photos["file_name"].iat[row]
        cause = f"{name} cannot be shown: {photo.reason}."
        raise NoPictureError(explain_missing_folder(snapshot) or cause)
    return photo


def _as_jpeg(image: Image.Image) -> bytes:
    image.save(contents := io.BytesIO(), "JPEG", quality=90)
    return contents.getvalue()
