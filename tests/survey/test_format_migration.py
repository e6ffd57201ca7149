"""Surveys of format 2, which identified an image by its last bytes, keep their decisions."""

import json
import shutil
from dataclasses import replace
from datetime import timedelta

import pandas as pd
import pytest
from tests.helpers import read
from tests.stored_work import extract_fixture
from tests.survey.cards import (
    START,
    annotate_images,
    get_checked_labels,
    get_time,
    swap_directories,
    write_card,
)
from tests.survey.conftest import Field

from trapline_harness.survey_outputs import rewrite_outputs
from trapline_survey.decisions.placing import IDENTITY, Placer
from trapline_survey.decisions.store import Store
from trapline_survey.snapshot import read_snapshot, write_snapshot

FIRST = "IMG_0001.JPG"
LATER = START + timedelta(days=40)


def convert_to_format_2(survey):
    """Replace the content hashes with tail hashes. The fixture has no images that share one."""
    snapshot = read_snapshot(path := survey.out / "saved/snapshot.npz")
    photos = snapshot.photos.assign(picture=snapshot.photos["tail_hash"])
    photos = photos.drop(columns=["changed", "fingerprint", "tail_hash", "has_distinctive_tail"])
    write_snapshot(path, replace(snapshot, photos=photos, made_from="", links=None))
    Store(survey.out / "decisions.sqlite").relink(snapshot.photos[IDENTITY], photos[IDENTITY])
    set_format_version(survey, 2)
    survey.table.unlink()


def set_format_version(survey, version):
    path = survey.out / "survey.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | {"format_version": version}))


def test_swapped_replaced_and_corrected_cards_are_migrated(survey, tmp_path):
    cameras = ["north", "south", "replaced", "corrected"]
    for index, camera in enumerate(cameras):
        write_card(survey.cards / camera, [2 * index, 2 * index + 1], get_time(3 * index))
    annotate_images(survey, {f"{camera}/{FIRST}": f"{camera} fox" for camera in cameras})
    convert_to_format_2(survey)
    swap_directories(survey.cards / "north", survey.cards / "south")
    archive = (survey.cards / "replaced").rename(tmp_path / "archive")
    write_card(survey.cards / "replaced", [20, 21], LATER)
    write_card(survey.cards / "corrected", [6, 7], get_time(9) + timedelta(hours=1))
    expected = {
        f"south/{FIRST}": "north fox",
        f"north/{FIRST}": "south fox",
        f"corrected/{FIRST}": "corrected fox",
    }
    survey.predict()
    assert get_checked_labels(survey) == expected
    archive.rename(survey.cards / "archive")
    survey.predict()
    assert get_checked_labels(survey) == expected | {f"archive/{FIRST}": "replaced fox"}


def build_identities(names, times, tail_hash=7):
    taken = pd.Timestamp(START) + pd.to_timedelta(times, "s")
    return pd.DataFrame({"file_name": names, "picture": tail_hash, "taken": taken.as_unit("us")})


@pytest.mark.parametrize(
    ("names", "times", "has_distinctive_tail", "expected"),
    [
        (["b/1.jpg", "b/2.jpg", "b/3.jpg"], [0, 0, 4007], False, {0: 0, 1: 1, 2: 2}),
        (["a/x1.jpg", "a/x2.jpg", "a/x3.jpg"], [0, 0, 4007], False, {0: 0, 1: 1, 2: 2}),
        (["a/1.jpg", "a/2.jpg", "a/3.jpg"], [60, 60, 4067], False, {0: 0, 1: 1, 2: 2}),
        (["a/1.jpg", "a/2.jpg", "a/3.jpg"], [900, 900, 7000], False, {}),
        (["a/2.jpg", "a/4.jpg"], [0, 4007], False, {1: 0}),
        (["a/3.jpg"], [9000], False, {}),
        (["a/3.jpg"], [9000], True, {2: 0}),
    ],
    ids=["moved", "renamed", "shifted", "replaced", "siblings", "info bar", "scene"],
)
def test_tail_hash_needs_further_evidence(names, times, has_distinctive_tail, expected):
    records = build_identities(["a/1.jpg", "a/2.jpg", "a/3.jpg"], [0, 0, 4007])
    photos = build_identities(names, times).assign(
        picture=range(100, 100 + len(names)),
        fingerprint=1,
        tail_hash=7,
        has_distinctive_tail=has_distinctive_tail,
    )
    assert Placer(photos).place(records).to_dict() == expected


@pytest.mark.parametrize("format_version", [1, 2])
def test_released_survey_is_migrated_while_its_cards_are_absent(cli, tmp_path, format_version):
    stored = extract_fixture(format_version, tmp_path / "stored")
    survey = Field(cli, stored / "default", stored)
    survey.cards, survey.out = stored / "data", stored / "reviewed-survey"
    survey.table = survey.out / "images.csv"
    expected = read(stored / "annotations.csv").set_index("file_name")["label"].to_dict()
    absent = survey.cards.rename(tmp_path / "absent")
    rewrite_outputs(survey.out)
    assert get_checked_labels(survey) == expected
    assert json.loads((survey.out / "survey.json").read_text())["format_version"] == 3
    absent.rename(survey.cards)
    survey.predict()
    assert get_checked_labels(survey) == expected
    shutil.move(survey.cards / "S1", survey.cards / "season-1")
    survey.predict()
    renamed = {name.replace("S1/", "season-1/", 1): label for name, label in expected.items()}
    assert get_checked_labels(survey) == renamed != expected


def test_newer_format_is_refused(survey):
    write_card(survey.cards / "north", [1])
    survey.predict()
    set_format_version(survey, 4)
    assert "survey.json has format version 4" in survey.predict(fails=True)


def test_conflicting_decisions_on_two_copies_are_named(survey):
    write_card(survey.cards / "north", [1, 2])
    write_card(survey.cards / "south", [3, 4])
    for path in list((survey.cards / "south").iterdir()):
        path.rename(path.with_name(f"copy-{path.name}"))
    annotate_images(survey, {f"north/{FIRST}": "fox", "north/IMG_0002.JPG": "bat"})
    annotate_images(survey, {f"south/copy-{FIRST}": "hare", "south/copy-IMG_0002.JPG": "bat"})
    convert_to_format_2(survey)
    # Format 2's records are those of two copies, as all four images have one tail hash.
    for path in (survey.cards / "north").iterdir():
        shutil.copy(path, survey.cards / f"south/copy-{path.name}")
    warnings = survey.predict()
    assert f"south/copy-{FIRST} (hare), over north/{FIRST} (fox)." in warnings
    assert warnings.count("different decisions") == 1
    assert get_checked_labels(survey)[f"north/{FIRST}"] == "hare"
    assert "different decisions" not in survey.predict()


@pytest.mark.parametrize(
    ("name", "time", "expected"), [("a/1.jpg", 900, {}), ("b/x.jpg", 0, {0: 0})]
)
def test_format_2_snapshot_needs_the_capture_time(name, time, expected):
    records = build_identities(["a/1.jpg"], [0])
    assert Placer(build_identities([name], [time])).place(records).to_dict() == expected
