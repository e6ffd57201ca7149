import json
import re

import pandas as pd
import pytest
from tests.helpers import photo, read

from trapline_schema.errors import TraplineError
from trapline_survey.ecology import effort
from trapline_survey.ecology.deployments import format_times, read_deployments
from trapline_survey.ecology.events import find_events

HEADER = "Station,Setup_date,Retrieval_date,Problem1_from,Problem1_to"
TIME_COLUMNS = ["start", "end", "Problem1_from", "Problem1_to"]


def parse_row(tmp_path, row):
    (path := tmp_path / "stations.csv").write_text(f"{HEADER}\nA,{row}\n")
    return read_deployments(path, pd.Series([], dtype="M8[us]"))


def count_days(table):
    return effort.days_by_station(effort.working_periods(table), pd.Index(["A"]))["A"]


@pytest.mark.parametrize(
    ("row", "expected_days"),
    [
        ("2009-04-04,2009-05-17,2009-05-12,2009-05-17", 37.5),  # StationC of camtrapR's sample
        ("2024-05-01,2024-05-11,2024-05-05,2024-05-05", 9),
        ("2024-05-01,2024-05-11,2024-05-03,2024-05-06", 6),
        ("2024-05-01,2024-05-11,2024-05-01,2024-05-02", 8.5),
        ("2024-05-01,2024-05-11,2024-05-05,", 3.5),
        ("2024-05-01,2024-05-11,2024-05-05 18:00,2024-05-05", 9.75),
        ("2024-05-01,2024-05-11,2024-05-05,2024-05-06 06:00", 8.75),
        ("2024-05-01,2024-05-11,2024-05-01,2024-05-11", 0),
    ],
)
def test_date_only_problem_covers_whole_days(tmp_path, row, expected_days):
    assert count_days(parse_row(tmp_path, row)) == expected_days


def test_problem_that_ends_the_day_before_it_starts_is_rejected(tmp_path):
    with pytest.raises(TraplineError, match="Problem1_from is after Problem1_to"):
        parse_row(tmp_path, "2024-05-01,2024-05-11,2024-05-05,2024-05-04")


@pytest.mark.parametrize(
    ("row", "inside", "outside"),
    [
        ("2024-05-01 15:00,2024-05-11,,", ["11 23:59:59"], ["01 09:00:00", "12 00:00:00"]),
        ("2024-05-01,2024-05-11 09:00,,", ["01 00:00:00", "11 09:00:59"], ["11 15:00:00"]),
        (
            "2024-05-01,2024-05-11,2024-05-05 10:00,2024-05-05 20:00",
            ["05 10:00:30", "05 20:00:00"],
            ["05 12:00:00", "05 19:00:00"],
        ),
        (
            "2024-05-01 15:00,2024-05-11 09:00,2024-05-05,2024-05-06",
            ["04 23:59:59", "07 00:00:00"],
            ["01 09:00:00", "05 00:00:00", "06 23:59:59", "11 15:00:00"],
        ),
        ("2024-05-01,2024-05-11,2024-05-11 15:00,", ["11 14:00:00"], ["11 16:00:00"]),
    ],
)
def test_slack_applies_only_to_the_date_without_a_time(tmp_path, row, inside, outside):
    times = pd.Series(pd.to_datetime([f"2024-05-{time}" for time in inside + outside]))
    periods = effort.working_periods(parse_row(tmp_path, row))
    actual = effort.while_working(periods, pd.Series("A", times.index), times)
    assert actual.tolist() == [True] * len(inside) + [False] * len(outside)


@pytest.mark.parametrize(
    "row",
    [
        "2024-05-01,2024-05-11 12:00:00,2024-05-05 12:00:00,2024-05-06",
        "2024-05-01 12:00:00,2024-05-11,2024-05-05,2024-05-06 12:00:00",
    ],
)
def test_formatted_times_keep_their_precision(tmp_path, row):
    assert ",".join(format_times(parse_row(tmp_path, row), TIME_COLUMNS).iloc[0]) == row


def test_stored_table_with_one_slack_column_is_usable(tmp_path):
    table = parse_row(tmp_path, "2024-05-01,2024-05-11,,")
    periods = effort.working_periods(table.drop(columns=["start_slack", "end_slack"]))
    assert periods.equals(effort.working_periods(table))


@pytest.mark.parametrize(
    ("offsets", "gap_seconds", "expected_sizes"),
    [([0, 1800, 3599], 1800, [1, 2]), ([0, 0, 1], 0, [2, 1]), ([0, 66], 1.1 * 60, [1, 1])],
)
def test_records_exactly_the_gap_apart_are_separate_events(offsets, gap_seconds, expected_sizes):
    times = pd.Timestamp("2024-05-01") + pd.to_timedelta(offsets, unit="s")
    photos = pd.DataFrame({"datetime": times, "burst": range(len(times))})
    photos = photos.assign(file_name=photos.index.astype("str"), station="A", camera="A")
    photos = photos.assign(time_fault="", needs_review=False)
    records = pd.DataFrame(index=photos.index.rename("row")).assign(
        label="fox", confidence=1.0, checked=True, count=1, count_from=""
    )
    assert find_events(photos, records, gap_seconds)[0]["photos"].tolist() == expected_sizes


def test_events_of_a_package_use_elapsed_time_across_utc_offsets(survey):
    timestamps = {
        "spring": ["2024-03-31T01:55:07+01:00", "2024-03-31T03:05:09+02:00"],
        "autumn": ["2024-10-27T02:10:07+02:00", "2024-10-27T02:15:09+01:00"],
        "reversed": ["2024-10-27T02:50:07+02:00", "2024-10-27T02:10:09+01:00"],
    }
    rows = ["mediaID,deploymentID,timestamp,filePath"]
    for station, values in timestamps.items():
        for index, timestamp in enumerate(values):
            photo(survey.cards / f"{station}{index}.jpg", seed=len(rows))
            rows.append(f"m{len(rows)},{station},{timestamp},{station}{index}.jpg")
    (survey.cards / "media.csv").write_text("\n".join(rows))
    descriptor = {"resources": [{"name": "media", "path": "media.csv"}]}
    (survey.cards / "datapackage.json").write_text(json.dumps(descriptor))
    survey.predict()
    survey.edit({name: {"label": "lynx"} for name in survey.images().index})
    survey.predict()
    assert survey.rows("events.csv", "station", "start", "end") == [
        ["autumn", "2024-10-27 02:10:07", "2024-10-27 02:10:07"],
        ["autumn", "2024-10-27 02:15:09", "2024-10-27 02:15:09"],
        ["reversed", "2024-10-27 02:50:07", "2024-10-27 03:10:09"],
        ["spring", "2024-03-31 01:55:07", "2024-03-31 02:05:09"],
    ]
    assert read(survey.out / "camtrapR/recordTable.csv")["delta.time.secs"][1] == 3902


def test_camera_table_meets_the_conditions_of_camera_operation(survey, tmp_path):
    photo(survey.cards / "A/1.jpg", taken="2024:01:02 06:00:07")
    rows = [f"A,2024-{month:02}-01,2024-{month:02}-11" for month in range(1, 13)]
    rows += ["B,2024-05-01,2024-05-01"]
    rows += ["C,2024-05-01,2024-05-02 10:00:00.2", "C,2024-05-02 10:00:00.7,2024-05-03"]
    (path := tmp_path / "stations.csv").write_text("\n".join([HEADER, *rows]))
    survey.predict("--deployments", path)
    table = read(path := survey.out / "camtrapR/cameraTable.csv").set_index("Station")
    assert table["Setup_date"].lt(table["Retrieval_date"]).all()
    starts, ends = (  # camtrapR's own patterns, and its pairing by sorted name
        table[sorted(name for name in table if re.search(rf"Problem\d\S{bound}", name))]
        .astype("M8[us]")
        .to_numpy()
        for bound in ("from", "to")
    )
    durations = pd.DataFrame(ends - starts, table.index)
    assert durations.count(axis=1).to_dict() == {"A": 11, "B": 0, "C": 0}
    assert durations.loc["A"].sum() == pd.Timedelta(days=345 - 120)
    assert count_days(read_deployments(path, pd.Series([], dtype="M8[us]"))) == 120
