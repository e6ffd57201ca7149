import shutil

import numpy as np
import pytest
from tests.helpers import photo, read

from trapline.data.frames import Box
from trapline.imaging.finding import pack_boxes
from trapline_survey.tally import distinct_animals

VISITS = (
    ("north/a/1.jpg", "05-01 06:00", "empty"),
    ("north/a/2.jpg", "05-02 06:00", "elk", 2),
    ("north/a/3.jpg", "05-02 06:20", "fox"),
    ("north/a/4.jpg", "05-02 06:29", "elk", 5),
    ("north/a/5.jpg", "05-02 06:50", "empty"),
    ("north/a/6.jpg", "05-02 07:10", "elk"),
    ("north/b/1.jpg", "05-02 06:01", "elk", 3),
    ("north/b/2.jpg", "05-25 06:00", "fox"),
    ("south/1.jpg", "05-09 03:00", "empty"),
    ("south/2.jpg", "05-19 03:00", "fox"),
)
CAMTRAPR = """Station,Camera,utm_x,Setup_date,Retrieval_date,Problem1_from,Problem1_to
north,a,526000,01/05/2024,11/05/2024,,
North,b,526000,01/05/2024,26/05/2024,07/05/2024 12:00,22/05/2024 12:00
South,,527000,08/05/2024,20/05/2024,NA,NA
"""
CAMTRAP_DP = """deploymentID,locationID,latitude,longitude,deploymentStart,deploymentEnd
a,north,51.5,4.7,2024-05-01T12:00:00+02:00,2024-05-11T12:00:00+02:00
b,north,51.5,4.7,2024-05-01T12:00:00+02:00,2024-05-07T12:00:00+02:00
b2,north,51.5,4.7,2024-05-22T12:00:00+02:00,2024-05-26T12:00:00+02:00
south,South,51.6,4.8,2024-05-08T12:00:00+02:00,2024-05-20T12:00:00+02:00
"""
WILDLIFE_INSIGHTS = (
    CAMTRAP_DP.replace("deploymentID,locationID", "deployment_id;placename")
    .replace("deploymentStart,deploymentEnd", "start_date;end_date")
    .replace(",", ";")
    .replace(".", ",")
    .replace("T12:00:00+02:00", " 12:00:00")
)


def events(survey, label):
    found = survey.rows("events.csv", "label", "station", "start", "photos", "count")
    return [(station, start[5:16], *more) for own, station, start, *more in found if own == label]


def test_events_are_timed_per_species_and_empty_frames_do_not_join_them(seen):
    survey = seen(*VISITS)
    first, last = ("north/a", "05-02 06:00", 2, 5), ("north/a", "05-02 07:10", 1, 1)
    assert events(survey, "elk") == [first, last, ("north/b", "05-02 06:01", 1, 3)]
    ids = survey.images()["event_id"]
    assert ids["north/a/2.jpg"] == ids["north/a/4.jpg"] != ids["north/a/3.jpg"]
    assert ids.str.fullmatch(r"event-\w+").all()
    survey.predict("--event-gap=1h")
    shutil.rmtree(survey.out / "saved")
    survey.predict()
    assert events(survey, "elk")[0] == ("north/a", "05-02 06:00", 3, 5)
    assert "needs a unit" in survey.predict("--event-gap=30", fails=True)


@pytest.mark.parametrize("table", [CAMTRAPR, CAMTRAP_DP, WILDLIFE_INSIGHTS])
def test_rates_and_histories_from_each_kind_of_deployments_table(seen, tmp_path, table):
    survey = seen(*VISITS)
    (tmp_path / "stations.csv").write_text(table)
    survey.predict("--deployments", tmp_path / "stations.csv")
    assert events(survey, "elk") == [("north", "05-02 06:00", 3, 5), ("north", "05-02 07:10", 1, 1)]
    assert survey.rows("rates.csv", "station", "label", "events", "days", "per_100_days") == [
        ["South", "elk", 0, 12, 0],
        ["South", "fox", 1, 12, 8.3333],
        ["north", "elk", 2, 14, 14.2857],
        ["north", "fox", 2, 14, 14.2857],
    ]
    fox = read(survey.out / "histories/fox.csv")
    assert list(fox) == ["station", "2024-05-01", "2024-05-08", "2024-05-15", "2024-05-22"]
    assert survey.rows("histories/fox.csv") == [
        ["South", None, 0, 1, None],
        ["north", 1, 0, None, 1],
    ]
    assert survey.rows("effort.csv")[1] == ["north", 6.5, 3.5, None, 4.0]
    (cameras,) = survey.rows("camtrapR/cameraTable.csv", "Station", "Problem1_from", "Problem1_to")[
        1:
    ]
    assert cameras == ["north", "2024-05-11 12:00:00", "2024-05-22 12:00:00"]
    records = survey.rows(
        "camtrapR/recordTable.csv", "Species", "Time", "delta.time.mins", "FileName"
    )
    assert records[1:3] == [["elk", "06:00:00", 0, "2.jpg"], ["elk", "07:10:00", 70, "6.jpg"]]
    # Poisson's interval for 3 events is 0.62 to 8.77.
    rate = survey.rows("species.csv", "label", "per_100_days", "low", "high")[0]
    assert rate == ["fox", *(pytest.approx(100 * n / 26, rel=0.03) for n in (3, 0.62, 8.77))]


def test_effort_is_estimated_by_card_and_can_be_corrected(cli, seen):
    survey = seen(
        ("west/card1/1.jpg", "05-01 03:00", "fox"),
        ("west/card1/2.jpg", "05-05 03:00", "empty"),
        ("west/card2/1.jpg", "05-10 03:00", "empty"),
        ("west/card2/2.jpg", "05-11 03:00", "fox"),
        ("west/card2/undated.jpg", None, "fox"),
    )
    said = cli("predict", survey.run, survey.cards, "--out", survey.out).stdout
    assert "are an estimate" in said and "1 events have no usable time" in said
    assert survey.rows("rates.csv", "events", "days", "days_estimated") == [[2, 5, True]]
    table = read(survey.out / "deployments.csv").assign(Station="W1", latitude=51.5)
    table["Setup_date"], table["Retrieval_date"] = (
        [f"{d}/05/2024 03:00" for d in ("01", "10")],
        ["10/05/2024 03:00", "11/05/2024 03:00"],
    )
    table.to_csv(survey.out / "deployments.csv", index=False)
    photo(survey.cards / "west/card2/3.jpg", "black", "2024:05:13 03:00:00")
    for day in (20, 21):
        photo(survey.cards / f"west/card3/{day}.jpg", "black", f"2024:05:{day} 03:00:00")
    for _ in range(2):
        survey.predict()
        assert set(map(tuple, survey.rows("rates.csv", "station", "days"))) == {("W1", 9 + 3 + 1)}


def test_what_was_seen_outside_a_deployment_is_said_and_not_counted(cli, seen, tmp_path):
    survey = seen(
        *VISITS[-2:], ("south/3.jpg", "05-08 07:00", "fox"), ("south/4.jpg", "06-30 07:00", "fox")
    )
    (path := tmp_path / "stations.csv").write_text(CAMTRAPR)
    result = cli("predict", survey.run, survey.cards, "--out", survey.out, "--deployments", path)
    assert "1 events at 'South' are from when" in result.stdout
    assert "No photos are from 'north'" in result.stderr
    assert survey.rows("rates.csv", "station", "events") == [["South", 2], ["north", 0]]


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("11/05/2024", "soon", "row 2: end should be a date"),
        ("08/05/2024", "28/05/2024", "row 4: start is after end"),
        ("526000", "52°N", "utm_x should be a plain number"),
        ("Station,Camera", "Stations 2024\nStation,Camera", "If that is a title"),
        ("South", "east", "names none of the photos"),
    ],
)
def test_a_faulty_deployments_table_is_named(seen, tmp_path, old, new, cause):
    survey = seen(*VISITS[-2:])
    (tmp_path / "stations.csv").write_text(CAMTRAPR.replace(old, new))
    assert cause in survey.predict("--deployments", tmp_path / "stations.csv", fails=True)


def test_every_label_gets_its_own_history_and_none_stays_behind(seen):
    survey = seen(("a/1.jpg", "05-01 03:00", "../fox"), ("a/2.jpg", "05-02 03:00", "..\\fox"))
    assert sorted(p.name for p in (survey.out / "histories").iterdir()) == [
        "_fox (2).csv",
        "_fox.csv",
    ]
    survey.edit({"a/1.jpg": {"label": "hare"}, "a/2.jpg": {"label": "hare"}})
    survey.predict()
    assert [path.name for path in (survey.out / "histories").iterdir()] == ["hare.csv"]


def test_a_detector_counts_where_no_person_has(field, synthetic):
    field.cards, field.out = synthetic, field.out / "all"
    field.table = field.out / "images.csv"
    field.predict()
    found = read(field.out / "events.csv").query("label != 'empty'")
    assert found["count"].between(1, 2).all() and found["count_from"].eq("detector").mean() > 0.8
    assert (
        not found["checked"].any()
        and (field.images().query("label == 'empty'")["count"] == 0).all()
    )


def test_the_finders_boxes_count_unless_they_are_unsure_or_inside_another():
    body, head = Box(0.1, 0.1, 0.4, 0.4, 0.9), Box(0.1, 0.1, 0.1, 0.1, 0.8)
    other, doubtful = Box(0.6, 0.6, 0.2, 0.2, 0.7), Box(0.1, 0.8, 0.1, 0.1, 0.4)
    found = np.stack(
        [pack_boxes(each) for each in ((body, head, other, doubtful), (doubtful,), ())]
    )
    assert distinct_animals(found).sum(axis=1).tolist() == [2, 1, 0]
