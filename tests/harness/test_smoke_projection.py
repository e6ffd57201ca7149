"""The projected run time decides the verdict."""

import json
from dataclasses import asdict

import pytest
from tests.helpers import photo, zip_of

from trapline.prediction.status import Status, Timing
from trapline_harness.smoke.projection import Measurement, list_test_images, project_run_time


def build_measurement(packed_limit=1000, min_seconds_per_image=0.25, unpredicted_fraction=0.0):
    """100 images at 1 s each, after 10 s of start-up. The zip reserves 10 s of its limit."""
    timing = Timing(packed_limit, packed_limit - 10, 100, 100, 1.0, 0.0, min_seconds_per_image)
    return Measurement(110, 100, timing, unpredicted_fraction)


def test_start_up_is_counted_once():
    projection = project_run_time(build_measurement(), 900, 1000)
    assert (projection.failure, projection.will_degrade) == (None, False)
    assert "15 min 10 s, within the limit of 16 min 40 s" in projection.lines[0]


def test_a_zip_without_a_status_file_fails_on_any_overrun():
    assert project_run_time(Measurement(110, 100), 900, 1000).failure is None
    assert (
        "18 min 20 s, past the limit" in project_run_time(Measurement(110, 100), 1000, 1000).failure
    )


def test_a_zip_packed_for_a_longer_limit_fails():
    failure = project_run_time(build_measurement(packed_limit=28800), 2000, 1000).failure
    assert "past the limit of 16 min 40 s" in failure and "packed for 8 h 00 min" in failure


@pytest.mark.parametrize("server_limit", [1000, 28800])
def test_a_zip_degrades_to_meet_the_limit_that_it_was_packed_for(server_limit):
    projection = project_run_time(build_measurement(), 3900, server_limit)
    assert projection.failure is None and projection.will_degrade
    assert (
        "16 min 25 s with one pass" in projection.lines[0] and "priors" not in projection.lines[0]
    )


@pytest.mark.parametrize(
    ("measurement", "full_size", "percentage", "fails"),
    [
        (build_measurement(), 4000, "2.0%", False),
        (build_measurement(), 4900, "20.0%", True),
        (build_measurement(unpredicted_fraction=0.04), 4000, "5.9%", True),
        (build_measurement(min_seconds_per_image=None), 1960, "50.0%", True),
    ],
)
def test_rows_left_with_priors_are_held_to_five_percent(measurement, full_size, percentage, fails):
    projection = project_run_time(measurement, full_size, 1000)
    assert bool(projection.failure) == fails
    assert f"about {percentage} of the rows" in (projection.failure or projection.lines[0])


def test_without_a_full_size_the_capacity_is_stated():
    projection = project_run_time(build_measurement(), None, 1000)
    assert projection.failure is None and "about 990 photos would fit" in projection.lines[0]


def test_the_first_line_says_that_the_zip_will_degrade(cli, tmp_path):
    photo(tmp_path / "data/a.jpg")
    (tmp_path / "data/submission_format.csv").write_text("seq_id,fox\na,0.5\n")
    status = json.dumps(asdict(Status(0, ("test",), (), {}, build_measurement().timing)))
    code = f"""
import os, shutil
shutil.copyfile("data/submission_format.csv", "submission.csv")
open(os.environ["TRAPLINE_STATUS_FILE"], "w").write({status!r})
"""
    options = ("--data", tmp_path / "data", "--out", tmp_path / "out", "--engine=process")
    archive = zip_of(tmp_path / "a.zip", {"main.py": code})
    output = cli("smoke", archive, *options, "--full-size=2000", "--time-limit=1000s").stdout
    assert output.startswith("Passed, but the zip will degrade to meet its time limit")


def test_training_images_are_not_counted(tmp_path):
    photo(tmp_path / "train/a.jpg")
    expected = [photo(tmp_path / "test/b.JPG")]
    assert list_test_images(tmp_path) == expected


@pytest.mark.parametrize(
    ("option", "expected"),
    [("--time-limit=10m", "packed for 8 h"), ("--time-limit=8h", "with only the priors")],
)
def test_a_real_zip_fails_an_impossible_size(cli, head_zip, held, tmp_path, option, expected):
    options = ("--data", held / "data", "--out", tmp_path, "--engine=process", option)
    result = cli("smoke", head_zip, *options, f"--full-size={10**9}", fails=True)
    assert result.stdout.startswith("Failed on projected time: 48 valid rows")
    assert expected in result.stderr and (tmp_path / "submission.csv").exists()
