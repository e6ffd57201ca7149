"""Clock jumps, the times of videos, and sequence grouping."""

import json
import os
from datetime import datetime

import pandas as pd
import pytest
from PIL import Image
from tests.helpers import clip, photo, read
from tests.stored_work import extract_fixture

import trapline
from trapline_survey.cards import read_photos
from trapline_survey.clock_jumps import find_clock_jumps
from trapline_survey.file_order import parse_file_order
from trapline_survey.settings import Settings
from trapline_train.datasets.cards import folders_of

RESET_CARDS = {
    "north/IMG_0001.JPG": "2024-05-01 12:00",
    "north/IMG_0002.JPG": "2024-05-11 12:00",
    "north/IMG_0003.JPG": "2024-05-21 12:00",
    "north/IMG_0004.JPG": "2000-01-01 04:00",
    "north/IMG_0005.JPG": "2000-01-09 04:00",
    "south/IMG_0001.JPG": "2024-05-01 12:00",
    "south/IMG_0002.JPG": "2024-05-31 12:00",
}
RESET_RANGE = "north/IMG_0004.JPG..north/IMG_0005.JPG"


def write_files(root, times, modification_times=None):
    """Write images and videos. Their file dates are one copy's, unless given by name."""
    for seed, (name, time) in enumerate(times.items()):
        if name.lower().endswith(".jpg"):
            photo(root / name, taken=time and f"{pd.Timestamp(time):%Y:%m:%d %T}", seed=seed)
        else:
            codec = "mjpeg" if name.lower().endswith(".avi") else "mpeg4"
            clip(root / name, [Image.new("RGB", (64, 48), (seed, 0, 0))], codec, time, 1)
        modified = (modification_times or {}).get(name, f"2025-03-01 10:00:{seed:02}")
        os.utime(root / name, (0, datetime.fromisoformat(modified).timestamp()))


def find_doubtful_names(times):
    names = pd.Series(list(times))
    files = parse_file_order(names, folders_of(names)).assign(
        card=folders_of(names), time=pd.to_datetime(list(times.values()), format="ISO8601")
    )
    return names[find_clock_jumps(files).any(axis=1)].tolist()


def read_days(survey):
    return dict(survey.rows("rates.csv", "station", "days"))


@pytest.mark.parametrize(
    ("dates", "expected_numbers"),
    [
        ("2024-05-01 2024-05-11 2000-01-01 2000-01-09 2000-01-20 2000-02-20", [3, 4, 5, 6]),
        ("2000-01-01 2000-01-01 2000-01-02 2024-05-01 2024-05-11", [1, 2, 3]),
        ("2024-05-01 2024-05-11 2000-01-01 2024-05-12", [3]),
        ("2024-05-01 2024-05-11 2099-03-01 2099-03-02 2099-03-05", [3, 4, 5]),
        ("2024-05-01 2024-05-11 2024-05-12 2025-05-13", [4]),
        ("2024-03-01 2024-03-11 2024-01-01 2024-02-20 2024-04-01", [3, 4, 5]),
        ("2024-05-01 2024-05-20 2024-05-01 2024-05-09 2024-05-22", [3, 4, 5]),
        ("2024-05-01 2024-05-11 2024-08-01 2024-05-12 2024-05-13", [3]),
        ("2024-05-01 2024-05-11 2024-03-01 2024-05-12 2024-05-13", [3]),
        ("2024-05-01 2024-05-02 2024-07-20 2024-11-21", []),
        ("2023-10-01 2023-10-10 2024-05-05 2024-05-14", []),
        ("2024-02-01 2024-02-10 2024-02-14 2024-12-05", [4]),
        ("2024-05-16 2024-05-25 2024-05-01 2024-05-07 2024-05-13", []),
        ("2024-06-01 2024-06-09 2024-05-16 2024-05-25 2024-05-01 2024-05-13", []),
        ("2024-05-16 2024-05-25 2024-05-01 2024-05-13 2024-05-27", []),
        ("2024-05-16 2024-05-25 2024-05-01 2024-05-13 2024-05-20", [3, 4, 5]),
        ("2024-02-01 2024-02-11 2024-01-01 2024-01-20", [3, 4]),
        ("2023-12-30 2024-01-01 2024-01-05", []),
        ("2024-10-27T02:50 2024-10-27T02:10 2024-10-28", []),
    ],
)
def test_files_on_the_wrong_side_of_a_jump_are_marked(dates, expected_numbers):
    times = {f"a/IMG_{number:04}.JPG": date for number, date in enumerate(dates.split(), 1)}
    assert find_doubtful_names(times) == [f"a/IMG_{number:04}.JPG" for number in expected_numbers]


@pytest.mark.parametrize(
    "stems",
    [
        "IMG_9998 IMG_9999 IMG_0001 IMG_0002",
        "998 999 001 002",
        "100EK113/IMG_0998 100EK113/IMG_0999 101EK113/IMG_0001 101EK113/IMG_0002",
        "12300007 12310008 01010009 01020010",
        "IMG_0001 IMG_0002 PICT0001 PICT0002",
    ],
)
def test_counter_rollover_is_not_a_jump(stems):
    dates = ["2024-05-01", "2024-05-11", "2024-05-21", "2024-05-31"]
    names = [f"a/{stem}.JPG" for stem in stems.split()]
    assert find_doubtful_names(dict(zip(names, dates, strict=True))) == []


def test_other_cards_identify_the_wrong_segment_and_an_unset_clock():
    times = {"a/x.jpg": "2024-05-01", "a/y.jpg": "2017-06-01", "a/z.jpg": "2017-06-02"}
    times |= {"b/x.jpg": "2024-05-03", "c/x.jpg": "2000-01-01", "d/x.jpg": "2024-01-02"}
    assert find_doubtful_names(times) == ["a/y.jpg", "a/z.jpg", "c/x.jpg"]


def test_videos_with_their_own_counter_are_not_a_jump():
    times = {f"a/IMG_{number:04}.JPG": f"2024-05-{2 * number:02}" for number in range(1, 13)}
    times |= {"a/IMG_0001.MP4": "2024-05-11", "a/IMG_0002.MP4": "2024-05-19"}
    assert find_doubtful_names(times) == []


def test_jump_marks_both_files_of_each_trigger():
    dates = enumerate(["2024-05-01", "2024-05-11", "2024-02-02", "2024-02-09"], 1)
    times = {f"a/{n:04}.{extension}": date for n, date in dates for extension in ("JPG", "MP4")}
    assert find_doubtful_names(times) == list(times)[4:]


def test_earlier_season_that_starts_in_january_is_not_an_unset_clock():
    times = {"a/x.jpg": "2024-01-20", "b/x.jpg": "2022-01-04"}
    times |= {"c/x.jpg": "2022-01-01", "d/x.jpg": "2000-01-04"}
    assert find_doubtful_names(times) == ["c/x.jpg", "d/x.jpg"]


def test_reset_is_excluded_until_corrected_and_annotations_stay(survey):
    write_files(survey.cards, RESET_CARDS)
    log = survey.predict()
    assert "jumps from 2024-05-21 12:00:00 to 2000-01-01 04:00:00 at north/IMG_0004.JPG" in log
    assert f'"{RESET_RANGE}=2000-01-01 04:00:00 to ' in log
    expected_labels = {name: f"species {index}" for index, name in enumerate(RESET_CARDS)}
    survey.edit({name: {"label": label} for name, label in expected_labels.items()})
    survey.predict()
    assert read_days(survey) == {"north": 20, "south": 30}
    assert read(survey.out / "rates.csv")["events"].sum() == 5
    survey.predict(f"--clock-offset={RESET_RANGE}=2000-01-01 04:00 to 2024-05-22 12:00")
    assert "jumps" not in survey.predict()
    assert read_days(survey) == {"north": 29, "south": 30}
    assert read(survey.out / "rates.csv")["events"].sum() == 7
    assert survey.images()["label"].to_dict() == expected_labels
    assert "jumps" in survey.predict("--clock-offset", f"{RESET_RANGE}=0s")
    reversed_range = "north/IMG_0005.JPG..IMG_0004.JPG=1h"
    assert "ascending order" in survey.predict("--clock-offset", reversed_range, fails=True)
    assert "should be like" in survey.predict("--clock-offset=north=a to b", fails=True)


def test_long_gap_is_accepted_if_trusted_or_within_a_deployment(survey, tmp_path):
    dates = {"x": "2022-05-01 12:00", "y": "2022-05-02 12:00", "z": "2024-05-01 12:00"}
    write_files(survey.cards, {f"{c}/{n}.jpg": date for c in "abc" for n, date in dates.items()})
    (table := tmp_path / "table.csv").write_text("Station,start,end\na,2022-04-20,2024-05-20\n")
    survey.predict("--deployments", table, "--trust-clock=b")
    survey.predict()
    reasons = survey.images()["reason"].dropna()
    assert reasons.index[reasons.str.contains("clock jump")].tolist() == ["c/z.jpg"]


def test_reset_does_not_split_a_camera_into_its_cards(tmp_path):
    times = {
        "a/card1/IMG_0001.JPG": "2024-04-01 12:00",
        "a/card1/IMG_0002.JPG": "2024-04-09 12:00",
        "a/card2/IMG_0001.JPG": "2024-05-01 12:00",
        "a/card2/IMG_0002.JPG": "2000-01-01 12:00",
    }
    write_files(tmp_path, times)
    assert set(read_photos(tmp_path, Settings(), None)[0]["location"]) == {"a"}


def test_time_sources_in_order_of_precedence(tmp_path):
    cases = {  # The recorded time, then the expected time and source.
        "name/a_20240501_210005.jpg": (None, "05-01 21:00:05 file name"),
        "name/a_20200101_000001.jpg": ("2024-05-02 01:00", "05-02 01:00:00 EXIF"),
        "name/a__2024-05-03__21-00-05(1).avi": (None, "05-03 21:00:05 file name"),
        "name/20240521_210105.mp4": ("2024-05-21 13:01:06", "05-21 21:01:05 file name"),
        "name/2024-05-01 09.15.30 PM.jpg": (None, "05-01 21:15:30 file name"),
        "name/2024-05-02 12.15.30 AM.jpg": (None, "05-02 00:15:30 file name"),
        "name/20240503_091530_PM1.jpg": (None, "05-03 09:15:30 file name"),
        "name/20240504_000001.jpg": (None, "05-04 00:00:01 file name"),
        "name/2024-05-01_12_0034.mp4": ("2024-05-04 21:10:00", "05-04 21:10:00 container"),
        "counter/20240501_000001.mp4": ("2024-05-02 21:10:00", "05-02 21:10:00 container"),
        "counter/20240501_000002.mp4": ("2024-05-05 03:10:00", "05-05 03:10:00 container"),
        "own/IMG_0001.JPG": ("2024-05-01 06:00", "05-01 06:00:00 EXIF"),
        "own/IMG_0002.JPG": ("2024-05-02 06:00", "05-02 06:00:00 EXIF"),
        "own/IMG_0001.AVI": (None, "05-09 22:10:00 adjacent photo"),
        "pair/IMG_0001.JPG": ("2024-05-01 06:00", "05-01 06:00:00 EXIF"),
        "pair/VID_0002.AVI": (None, "05-01 06:00:00 adjacent photo"),
        "pair/VID_0007.AVI": (None, "05-09 06:00:00 adjacent photo"),
        "pair/IMG_0008.JPG": ("2024-05-09 06:00", "05-09 06:00:00 EXIF"),
        "zone/IMG_0001.JPG": ("2024-05-01 21:00", "05-01 21:00:00 EXIF"),
        "zone/IMG_0002.MP4": ("2024-05-01 13:00:02", "05-01 21:00:02 container"),
        "zone/IMG_0003.MP4": ("2024-05-02 01:10:00", "05-02 09:10:00 container"),
        "kept/IMG_0001.JPG": ("2024-05-01 06:00", "05-01 06:00:00 EXIF"),
        "kept/IMG_0002.AVI": (None, "05-04 07:00:00 adjacent photo"),
    }
    file_dates = {"kept/IMG_0001.JPG": "2024-05-01 08:00", "kept/IMG_0002.AVI": "2024-05-04 09:00"}
    file_dates |= {"own/IMG_0001.JPG": "2024-05-01 06:00", "own/IMG_0002.JPG": "2024-05-02 06:00"}
    file_dates["own/IMG_0001.AVI"] = "2024-05-09 22:10"
    write_files(tmp_path, {name: time for name, (time, _) in cases.items()}, file_dates)
    frames = read_photos(tmp_path, Settings(), None)[0].set_index("id")
    actual = frames["time"].dt.strftime("%m-%d %T ") + frames["time_source"]
    assert actual.to_dict() == {name: expected for name, (_, expected) in cases.items()}


def test_videos_dated_by_a_copy_add_no_effort(survey):
    times = {"mixed/IMG_0001.JPG": "2024-05-01 12:00", "mixed/IMG_0002.JPG": "2024-05-11 12:00"}
    videos = ["mixed/x.avi", "copied/1.avi", "copied/2.avi", "intact/1.avi", "intact/2.avi"]
    file_dates = {"intact/1.avi": "2024-05-01 12:00", "intact/2.avi": "2024-05-06 12:00"}
    write_files(survey.cards, times | dict.fromkeys(videos), file_dates)
    assert "probably that of a copy" in survey.predict()
    survey.edit({"mixed/IMG_0001.JPG": {"label": "fox"}})
    survey.predict()
    assert read_days(survey) == {"mixed": 10, "copied": 0, "intact": 5}
    survey.predict("--clock-offset=mixed/x.avi=2025-03-01 10:00:02 to 2024-05-13 12:00")
    assert read_days(survey)["mixed"] == 12


def test_sequences_follow_the_survey_and_annotations_stay_on_their_images(survey):
    manifest = json.loads((survey.run / "manifest.json").read_text())
    assert manifest["bursts"]["max_frames"] < 5
    seconds = (0, 1, 2, 3, 4, 30)
    write_files(survey.cards, {f"a/{s:02}.jpg": f"2024-05-01 12:00:{s:02}" for s in seconds})
    survey.predict()
    assert survey.images().groupby("seq_id").size().sort_values().tolist() == [1, 5]
    survey.edit({"a/00.jpg": {"label": "fox"}, "a/30.jpg": {"label": "hare"}})
    for gap, sequence_count in (("1m", 1), ("0s", 6)):
        survey.predict("--burst-gap", gap)
        images = survey.images()
        assert images["seq_id"].nunique() == sequence_count and images["checked"].all()
        assert images["label"].tolist() == ["fox"] * 5 + ["hare"]


def test_stored_annotations_survive_changed_times_and_sequences(tmp_path):
    stored = extract_fixture(2, tmp_path)
    expected = read(stored / "annotations.csv").set_index("file_name")["label"]
    offsets = {expected.index[0]: 3600, expected.index[-1].split("/")[0]: -86400}
    arguments = (stored / "default", stored / "data", stored / "reviewed-survey")
    images = trapline.predict(*arguments, clock_offsets=offsets, burst_gap=3600)
    assert images[images["checked"]].set_index("file_name")["label"].to_dict() == dict(expected)
