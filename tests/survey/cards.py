"""Writing cards whose images end in one info bar, as a Reconyx camera's do."""

import io
from datetime import datetime, timedelta

import numpy as np
from PIL import ExifTags, Image

START = datetime(2024, 5, 1, 8)
BLACK, ERROR_FRAME = -1, 999


def write_image(path, seed, capture_time, quality=90, transpose=None):
    """The scene depends on `seed`, and the last 2,048 bytes do not. BLACK is uniform."""
    pixels = np.zeros((192, 256, 3), np.uint8)
    if seed != BLACK:
        blobs = np.random.default_rng(seed).integers(0, 256, (6, 8, 3), np.uint8)
        pixels[:] = Image.fromarray(blobs).resize((256, 192))
        pixels[144:] = (np.indices((48, 256)).sum(axis=0) % 4 // 2 * 255)[..., None]
    image, exif, buffer = Image.fromarray(pixels), Image.Exif(), io.BytesIO()
    if capture_time:
        details = exif.get_ifd(ExifTags.IFD.Exif)
        details[ExifTags.Base.DateTimeOriginal] = f"{capture_time:%Y:%m:%d %H:%M:%S}"
    image = image if transpose is None else image.transpose(transpose)
    image.save(buffer, "JPEG", exif=exif, quality=quality, restart_marker_rows=1)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(buffer.getvalue())


def get_time(index, start=START):
    return start + timedelta(days=index, seconds=7 * index)


def write_card(directory, seeds, start=START):
    """Write IMG_0001.JPG and so on, about a day apart."""
    for index, seed in enumerate(seeds):
        write_image(directory / f"IMG_{index + 1:04}.JPG", seed, get_time(index, start))


def swap_directories(first, second):
    temporary = first.rename(first.with_name("temporary"))
    second.rename(first)
    temporary.rename(second)


def get_checked_labels(survey):
    images = survey.images()
    return images["label"][images["checked"]].to_dict()


def annotate_images(survey, labels):
    survey.predict()
    survey.edit({name: {"label": label} for name, label in labels.items()})
    survey.predict()
    assert labels.items() <= get_checked_labels(survey).items()
