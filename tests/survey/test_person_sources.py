"""Evidence of people on a duplicate, in a source package, and in a copy of images.csv."""

import json
import shutil

import pandas as pd
import pytest
from tests.survey.cards import annotate_images, get_time, write_card
from tests.survey.test_detector_boxes import make_detection, write_detections

from trapline_harness.labelled_data import read_labelled
from trapline_train.datasets.dataset import MAY_SHOW_PERSON
from trapline_train.datasets.source import Source

NAMES = [f"north/IMG_000{number}.JPG" for number in (1, 2, 3)]
ANIMAL, PERSON = (make_detection(category, 0.97) for category in (1, 2))


def list_flagged(survey):
    return survey.images().query("shows_person == 'maybe' and duplicate_of.isna()").index.tolist()


def list_unpictured(path):
    frames = read_labelled(Source(path)).frames
    return frames["id"][frames[MAY_SHOW_PERSON]].tolist()


@pytest.mark.parametrize("original_record", ["absent", "failure", "animal"])
def test_record_of_a_duplicate_applies_to_the_original(survey, tmp_path, original_record):
    write_card(survey.cards / "north", [1, 2, 3])
    shutil.copytree(survey.cards / "north", survey.cards / "backup")
    records = {"backup/IMG_0001.JPG": [PERSON], "backup/IMG_0003.JPG": []}
    records["backup/IMG_0002.JPG"] = [ANIMAL, ANIMAL | {"bbox": [0.7, 0.7, 0.2, 0.2]}]
    if original_record != "absent":
        records[NAMES[0]] = [ANIMAL] if original_record == "animal" else None
    warnings = survey.predict("--detections", write_detections(tmp_path / "boxes.json", records))
    assert "has no record of" not in warnings and "are unchecked" not in warnings
    assert list_flagged(survey) == NAMES[:1]
    annotate_images(survey, {NAMES[1]: "fox"})
    assert survey.images()["count"][NAMES[1]] == 2


def write_package(directory, is_public, observation):
    write_card(directory / "north", [1, 2, 3])
    times = [f"{get_time(index).isoformat()}Z" for index in range(3)]
    identifiers = {"mediaID": ["m1", "m2", "m3"], "deploymentID": "north"}
    observations = identifiers | {
        "observationID": ["o1", "o2", "o3"],
        "eventStart": times,
        "eventEnd": times,
        "observationLevel": "media",
        "observationType": "animal",
        "scientificName": "Vulpes vulpes",
    }
    tables = {
        "media": pd.DataFrame(
            identifiers
            | {"timestamp": times, "filePath": NAMES, "filePublic": [is_public, "true", ""]}
        ),
        "observations": pd.DataFrame(observations),
        "deployments": pd.DataFrame(
            [["north", times[0], times[-1]]],
            columns=["deploymentID", "deploymentStart", "deploymentEnd"],
        ),
    }
    for column, value in observation.items():
        tables["observations"].loc[0, column] = value
    for name, table in tables.items():
        table.to_csv(directory / f"{name}.csv", index=False)
    resources = [{"name": name, "path": f"{name}.csv"} for name in tables]
    (directory / "datapackage.json").write_text(json.dumps({"resources": resources}))


@pytest.mark.parametrize(
    ("is_public", "observation"),
    [
        ("false", {}),
        ("FALSE", {}),
        ("true", {"observationType": "human"}),
        ("true", {"scientificName": "Homo sapiens"}),
        ("true", {"observationType": "vehicle", "observationLevel": "event", "mediaID": ""}),
    ],
)
def test_package_withholds_its_private_files(cli, survey, tmp_path, is_public, observation):
    write_package(survey.cards, is_public, observation)
    annotate_images(survey, dict.fromkeys(NAMES, "deer"))
    assert list_flagged(survey) == list_unpictured(survey.cards) == NAMES[:1]
    assert "1 that may show people" in (survey.out / "report.html").read_text()
    cli("sort", survey.out, "--out", tmp_path / "sorted")
    sorted_names = sorted(path.name for path in (tmp_path / "sorted").rglob("*.JPG"))
    assert sorted_names == ["IMG_0002.JPG", "IMG_0003.JPG"]


@pytest.mark.parametrize("table_name", ["images.csv", "corrected.csv"])
def test_training_on_the_table_omits_flagged_images(survey, tmp_path, table_name):
    write_card(survey.cards / "north", [1, 2, 3])
    records = {NAMES[0]: [ANIMAL, PERSON]}
    survey.predict("--detections", write_detections(tmp_path / "boxes.json", records))
    survey.edit({NAMES[1]: {"shows_person": "yes"}, NAMES[2]: {"shows_person": "no"}})
    annotate_images(survey, dict.fromkeys(NAMES, "deer"))
    shutil.copy(survey.table, survey.out / "corrected.csv")
    assert list_unpictured(survey.out / table_name) == NAMES[:2]
