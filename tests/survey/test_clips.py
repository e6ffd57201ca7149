import json
import os
from datetime import datetime

import numpy as np
import pandas as pd
import pytest
from PIL import ExifTags, Image, ImageDraw
from tests.helpers import TINY, clip, photo

import trapline
from trapline.imaging import clips
from trapline.imaging.photos import load_photo
from trapline.system.hardware import cpu_count
from trapline_harness.report.pictures import thumbnails
from trapline_train.datasets.reading import read_dataset

CODECS = {"a.MP4": "libx264", "b.mov": "mpeg4", "c.AVI": "mjpeg", "d.asf": "wmv2"}


def scene(colour=None):
    image = Image.new("RGB", (160, 120), "gray")
    if colour:
        ImageDraw.Draw(image).rectangle((40, 40, 110, 100), colour)
    return image


@pytest.mark.parametrize(
    ("name", "options"), [*((name, {}) for name in CODECS), ("a.MP4", {"g": "5"})]
)
def test_the_frame_with_the_animal_is_among_those_chosen(tmp_path, name, options):
    path = clip(
        tmp_path / name, [scene()] * 5 + [scene("red")] + [scene()] * 4, CODECS[name], **options
    )
    photos = [load_photo(path, position=at) for at in range(5)]
    assert {each.status for each in photos} == {"ok"}
    assert any(np.asarray(each.image)[70, 70, 1] < 40 for each in photos)


def test_a_reports_pictures_neither_decode_a_clip_again_nor_mark_it(tmp_path, monkeypatch):
    images = [scene(colour).resize((640, 480)) for colour in (None, "red", None)]
    paths = [clip(tmp_path / f"{at}.mp4", images, frames_each=2) for at in range(cpu_count() + 4)]
    for path in paths:
        assert load_photo(path).image.size == (640, 480)
    monkeypatch.setattr(clips, "open_clip", None)
    burst = pd.DataFrame({"path": paths[0], "position": range(4), "boxes": None})
    assert len(first := thumbnails(burst)) == 4 and thumbnails(burst) == first
    small = load_photo(paths[0], lambda _: 0.1)
    assert (small.image.size, small.size) == ((240, 180), (640, 480))


def test_a_clip_is_one_row_and_says_where_its_time_is_from(head_run, tmp_path):
    for name, codec in CODECS.items():
        clip(tmp_path / name, [scene(), scene("red")], codec, "2024-05-14 06:00:00")
    clip(tmp_path / "undated.mp4", [scene()], frames_each=1)
    os.utime(tmp_path / "undated.mp4", (0, datetime(2024, 6, 1, 7).timestamp()))
    photo(tmp_path / "photo.jpg", taken="2024:05:14 06:00:01")
    whole = clip(tmp_path / "cut.avi", [scene("red")] * 9, "mjpeg").read_bytes()
    damaged = {"cut.avi": whole[: len(whole) // 2], "nearly.avi": whole[: len(whole) * 9 // 10]}
    damaged |= {"empty.mp4": b"", "list.mp4": b"ffconcat version 1.0\nfile a.MP4\n"}
    for name, contents in damaged.items():
        (tmp_path / name).write_bytes(contents)
    images = trapline.predict(head_run, tmp_path).set_index("file_name")
    assert len(images) == images["seq_id"].nunique() == 10
    assert images["status"][list(damaged)].tolist() == [
        "unreadable",
        "truncated",
        *["unreadable"] * 2,
    ]
    assert images["label"][list(CODECS)].notna().all()
    times = images["datetime"].astype(str) + " " + images["time_from"]
    assert set(times[list(CODECS)]) == {"2024-05-14 06:00:00 container"}
    assert times["undated.mp4"] == "2024-06-01 07:00:00 file date"
    assert times["photo.jpg"] == "2024-05-14 06:00:01 EXIF"


def test_clips_of_bursts_get_the_bursts_labels(head_run, synthetic, tmp_path):
    dataset = read_dataset(synthetic)
    held, truth = dataset.frames.query("season == 'S3'"), {}
    for number, (sequence, paths) in enumerate(held.groupby("sequence")["path"]):
        images = [each.image for each in map(load_photo, paths) if each.image]
        clip(tmp_path / f"{number}.avi", images, "mjpeg", frames_each=2)
        truth[f"{number}.avi"] = dataset.sequence_labels().loc[sequence]
    images = trapline.predict(head_run, tmp_path)
    assert np.mean([truth[row.file_name].get(row.label, 0) for row in images.itertuples()]) > 0.7


def test_clips_of_real_bursts_are_labelled_as_their_photos_are(cli, samples, tmp_path):
    cli("train", samples / "california", "--out", tmp_path / "run", "--recipe=fast")
    bursts = read_dataset(samples / "california").frames.groupby("sequence")["path"].agg(list)
    for number, paths in enumerate(bursts[::6]):
        images = [load_photo(path).image for path in paths]
        clip(tmp_path / f"clips/{number:02}/a.mp4", images, frames_each=3)
        (folder := tmp_path / f"photos/{number:02}").mkdir(parents=True)
        (exif := Image.Exif())[ExifTags.Base.DateTime] = "2024:05:14 06:00:00"
        for at, image in enumerate(images):
            image.save(folder / f"{at}.png", exif=exif)
    of_clips, of_photos = (
        trapline.predict(tmp_path / "run", tmp_path / kind, camera_level=1)
        .groupby("camera")["label"]
        .first()
        for kind in ("clips", "photos")
    )
    assert of_photos.nunique() > 4 and of_clips.eq(of_photos).mean() > 0.8


def test_checking_and_training_on_clips(cli, tmp_path):
    for at in range(12):
        label, colour = ("fox", "red") if at % 2 else ("hare", "blue")
        images = [scene(), scene(colour).rotate(at), scene()]
        clip(tmp_path / f"data/{label}/{at}.mp4", images, taken=f"2024-05-{at + 10} 06:00:00")
    counts = json.loads(cli("check", tmp_path / "data", "--json").stdout)
    assert (counts["photos"], counts["with_time"], counts["labels"]) == (
        12,
        12,
        {"fox": 6, "hare": 6},
    )
    cli("train", tmp_path / "data", "--out", tmp_path / "run", *TINY)
    clip(tmp_path / "cards/new.mov", [scene(), scene("blue").rotate(5), scene()])
    assert trapline.predict(tmp_path / "run", tmp_path / "cards")["label"].tolist() == ["hare"]
