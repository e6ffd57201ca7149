"""Assigning directories to stations, estimated effort, and edits to deployments.csv."""

import json

import pandas as pd
import pytest
from tests.helpers import photo, read

from trapline_survey.ecology.deployments import read_deployments
from trapline_survey.ecology.stations import cards_of, deploy
from trapline_train.datasets.cards import folders_of


def write_cards(survey, *directories):
    for index, directory in enumerate(directories):
        for day in (10, 20):
            path = survey.cards / directory / f"{day}.jpg"
            photo(path, taken=f"2024:05:{day} 12:00:00", seed=100 * index + day)


def edit_deployment(survey, card, **cells):
    path = survey.out / "deployments.csv"
    table = pd.read_csv(path, dtype="str", keep_default_na=False)
    table.loc[table["Card"].eq(card), list(cells)] = list(cells.values())
    table.to_csv(path, index=False)


def read_days(survey):
    return dict(survey.rows("rates.csv", "station", "days"))


@pytest.mark.parametrize(
    ("header", "rows", "expected"),
    [
        ("Station", "1 2 3", {"2/1": "2", "3/2": "3", "1/2": "1"}),
        ("Station", "2 3", {"2/1": "2", "3/2": "3"}),
        ("Station,Camera", "1,2 2,1 2,3 3,2", {"1/2": "1", "2/1": "2", "2/3": "2", "3/2": "3"}),
        ("Station,Camera", "1,1 2,1 3,2", {"1/1": "1", "2/1": "2", "3/2": "3", "4/1": "4/1"}),
        ("Station", "1 2 3", {"1/2": "2", "1/3": "3", "2/1": "1", "2/3": "3"}),
        ("Station,Deployment.ID", "3,1 2,1 1,1 3,2 2,2", {"1": "1", "2": "2", "3": "3"}),
        ("Station,Camera", "1,3 1,2 2,1", {"1": "2", "2": "1", "3": "1"}),
        ("Station", "north south", {"2024/north": "north", "south": "south"}),
        ("Station", "north/a north/b", {"north/a": "north/a", "north/b": "north/b"}),
    ],
)
def test_directories_match_their_stations(tmp_path, header, rows, expected):
    lines = [f"{header},start,end", *(f"{row},2024-05-01,2024-06-01" for row in rows.split())]
    (path := tmp_path / "table.csv").write_text("\n".join(lines))
    names = pd.Series([f"{directory}/a.jpg" for directory in expected])
    photos = pd.DataFrame({"file_name": names, "camera": folders_of(names), "time_fault": ""})
    cards = cards_of(photos.assign(datetime=pd.Timestamp("2024-05-10")), is_package=False)
    deployed = deploy(cards, read_deployments(path, cards["time"]), None)
    assert deployed.stations_of_photos.tolist() == list(expected.values())


def test_service_round_is_not_a_station_and_column_names_the_station(survey, tmp_path):
    write_cards(survey, "1/east", "1/west")
    rows = [f"1,{station},2024-05-01,2024-05-31" for station in ("east", "west")]
    (table := tmp_path / "table.csv").write_text("\n".join(["Deployment.ID,Plot,start,Out", *rows]))
    assert "--column station=HEADING" in survey.predict("--deployments", table, fails=True)
    assert "--deployments" in survey.predict("--column=station=Plot", fails=True)
    survey.predict("--deployments", table, "--column=station=Plot", "--column=end=Out")
    survey.edit({"1/east/10.jpg": {"label": "fox"}})
    survey.predict()
    assert read_days(survey) == {"east": 30, "west": 30}


def test_card_with_one_visit_has_one_day_and_keeps_its_events(survey):
    write_cards(survey, "long")
    photo(survey.cards / "single/1.jpg", taken="2024:05:12 23:00:00", seed=1)
    photo(survey.cards / "burst/1.jpg", taken="2024:05:12 23:59:59", seed=2)
    photo(survey.cards / "burst/2.jpg", taken="2024:05:13 00:00:01", seed=3)
    survey.predict()
    survey.edit({name: {"label": "fox"} for name in survey.images().index})
    for _ in range(2):
        survey.predict()
        assert read_days(survey) == {"burst": 1, "long": 10, "single": 1}
        assert survey.rows("species.csv", "events", "per_100_days") == [[4, 33.3333]]


def test_camera_level_renames_only_the_unedited_stations(survey):
    write_cards(survey, "north/a", "north/b", "south/a")
    photo(survey.cards / "north/c/1.jpg", taken="2024:07:01 12:00:00")
    survey.predict()
    edit_deployment(survey, "south/a", Station="S1")
    edit_deployment(survey, "north/a", latitude="51.5")
    survey.predict("--camera-level=0")
    assert set(survey.images()["station"]) == {".", "S1"}
    survey.predict("--camera-level=1")
    assert set(survey.images()["station"]) == {"north", "S1"}
    assert read(survey.out / "deployments.csv").set_index("Card")["latitude"]["north/a"] == 51.5


def test_camera_level_inside_a_card_gives_a_station_per_camera(survey):
    write_cards(survey, "DCIM/100MEDIA", "DCIM/101MEDIA")
    survey.predict()
    survey.predict("--camera-level=2")
    assert set(survey.images()["station"]) == {"100MEDIA", "101MEDIA"}


def test_camera_named_na_is_a_name(survey, tmp_path):
    write_cards(survey, "NA", "NB")
    survey.predict()
    edit_deployment(survey, "NA", Station="ridge")
    survey.predict()
    assert set(survey.images()["station"]) == {"ridge", "NB"}
    (table := tmp_path / "table.csv").write_text("Station,start,end\nNA,2024-05-01,NA\nNB,NA,NA\n")
    assert "lacks" not in survey.predict("--deployments", table)


def test_corrected_setup_date_leaves_the_retrieval_date_estimated(survey):
    write_cards(survey, "north")
    survey.predict()
    survey.edit({"north/10.jpg": {"label": "fox"}})
    edit_deployment(survey, "north", Setup_date="2024-05-01 12:00")
    for day in (25, 30):
        photo(survey.cards / f"north/{day}.jpg", taken=f"2024:05:{day} 12:00:00", seed=day)
        survey.predict()
        assert read_days(survey) == {"north": day - 1}


@pytest.mark.parametrize(
    "dates", [{}, {"Setup_date": "2024-05-10", "Retrieval_date": "2024-05-20"}]
)
def test_absent_card_keeps_its_edits_and_adds_no_effort(survey, tmp_path, dates):
    write_cards(survey, "north", "south")
    survey.predict()
    survey.edit({"south/10.jpg": {"label": "fox"}})
    edit_deployment(survey, "north", Station="ridge", latitude="51.5", **dates)
    (survey.cards / "north").rename(tmp_path / "north")
    for _ in range(2):
        assert "'north' are absent" in survey.predict()
        assert read_days(survey) == {"south": 10}
    (tmp_path / "north").rename(survey.cards / "north")
    survey.predict()
    assert read_days(survey) == {"ridge": 10, "south": 10}
    assert survey.rows("deployments.csv", "Station", "latitude")[0] == ["ridge", 51.5]


def test_absent_detections_file_is_used_again_on_its_return(survey, tmp_path):
    write_cards(survey, "north")
    box = {"category": "2", "conf": 0.99, "bbox": [0.1, 0.1, 0.5, 0.5]}
    document = {"images": [{"file": "north/10.jpg", "detections": [box]}]}
    (path := tmp_path / "boxes.json").write_text(json.dumps(document))
    survey.predict("--detections", path)
    moved = path.rename(tmp_path / "moved.json")
    assert "boxes.json is gone" in survey.predict()
    moved.rename(path)
    survey.predict()
    assert survey.images()["label"]["north/10.jpg"] == "person"
