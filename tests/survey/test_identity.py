"""Decisions and stations follow an image's content, and reach no other image."""

import os
import shutil
from datetime import timedelta

import pytest
from PIL import Image
from tests.helpers import read
from tests.survey.cards import (
    BLACK,
    ERROR_FRAME,
    START,
    annotate_images,
    get_checked_labels,
    get_time,
    swap_directories,
    write_card,
    write_image,
)

from trapline_survey import files, predicting
from trapline_survey.opening import open_survey
from trapline_survey.survey import conclude_survey
from trapline_train.datasets.tail_hash import read_tail

FIRST, SECOND, THIRD = (f"IMG_000{number}.JPG" for number in (1, 2, 3))
LATER = START + timedelta(days=40)


@pytest.mark.parametrize("start", [START, LATER])
def test_other_image_under_an_archived_name_gets_no_decision(survey, tmp_path, start):
    write_card(card := survey.cards / "north", [1, 2])
    assert read_tail(str(card / FIRST)).hash == read_tail(str(card / SECOND)).hash
    annotate_images(survey, {f"north/{FIRST}": "island fox"})
    archive = card.rename(tmp_path / "archive")
    write_card(card, [3, 4], start)
    for _ in range(2):
        survey.predict()
        assert not get_checked_labels(survey)
    archive.rename(survey.cards / "archive")
    survey.predict()
    assert get_checked_labels(survey) == {f"archive/{FIRST}": "island fox"}


def test_real_image_with_the_same_info_bar_gets_no_decision(survey, samples):
    (path := survey.cards / "north" / FIRST).parent.mkdir(parents=True)
    shutil.copy(next(samples.glob("originals/channel_islands*_010_643.jpg")), path)
    tail_hash = read_tail(str(path)).hash
    annotate_images(survey, {f"north/{FIRST}": "island fox"})
    shutil.copy(samples / "originals/wcs_camera_traps_animals_0090_1439.jpg", path)
    survey.predict()
    assert read_tail(str(path)).hash == tail_hash and not get_checked_labels(survey)


def test_swapped_directories_take_their_decisions_along(survey):
    write_card(survey.cards / "north", [1, BLACK])
    write_card(survey.cards / "south", [2, 3, BLACK])
    annotate_images(survey, {f"north/{FIRST}": "fox", f"south/{FIRST}": "hare"})
    annotate_images(survey, {f"north/{SECOND}": "bat"})
    swap_directories(survey.cards / "north", survey.cards / "south")
    assert "5 photos were done before, 0 are new" in survey.predict()
    expected = {f"south/{FIRST}": "fox", f"north/{FIRST}": "hare", f"south/{SECOND}": "bat"}
    assert get_checked_labels(survey) == expected


@pytest.mark.parametrize("predicts_between", [True, False])
@pytest.mark.parametrize("seed", [2, BLACK, ERROR_FRAME])
def test_decision_follows_a_corrected_clock_and_a_rename(survey, seed, predicts_between):
    seeds = [1, seed, BLACK, ERROR_FRAME]
    write_card(card := survey.cards / "north", seeds)
    annotate_images(survey, {f"north/{FIRST}": "fox", f"north/{SECOND}": "hare"})
    write_card(card, seeds, get_time(-1))  # Each image takes the time of its predecessor.
    if predicts_between:
        survey.predict()
    card.rename(survey.cards / "ridge")
    survey.predict()
    assert get_checked_labels(survey) == {f"ridge/{FIRST}": "fox", f"ridge/{SECOND}": "hare"}


@pytest.mark.parametrize("seed", [BLACK, ERROR_FRAME])
def test_exposures_with_equal_pixels_are_decided_separately(survey, tmp_path, seed):
    write_card(card := survey.cards / "north", [1, seed, seed])
    write_card(survey.cards / "south", [2, seed, seed])
    annotate_images(survey, {f"north/{SECOND}": "hare"})
    assert get_checked_labels(survey) == {f"north/{SECOND}": "hare"}
    assert survey.images()["duplicate_of"].isna().all()
    for path in list(card.iterdir()):
        path.rename(path.with_name(f"north-{path.name}"))
    survey.predict()
    assert get_checked_labels(survey) == {f"north/north-{SECOND}": "hare"}
    card.rename(tmp_path / "archive")
    write_card(card, [3, seed, seed], LATER)
    for path in list(card.iterdir()):
        path.rename(path.with_name(f"north-{path.name}"))
    for _ in range(2):
        survey.predict()
        assert not get_checked_labels(survey)


@pytest.mark.parametrize("options", [{"quality": 60}, {"transpose": Image.Transpose.ROTATE_90}])
def test_decision_stays_on_an_image_that_is_reencoded(survey, options):
    write_card(card := survey.cards / "north", [1, 2])
    annotate_images(survey, {f"north/{FIRST}": "fox"})
    write_image(card / FIRST, 1, START, **options)
    assert "1 photos were done before, 1 are new" in survey.predict()
    card.rename(survey.cards / "ridge")
    survey.predict()
    assert get_checked_labels(survey) == {f"ridge/{FIRST}": "fox"}


def test_decision_stays_on_a_truncated_image_that_is_copied_again(survey):
    write_card(card := survey.cards / "north", [1, 2])
    data = (card / FIRST).read_bytes()
    (card / FIRST).write_bytes(data[:2000])
    annotate_images(survey, {f"north/{FIRST}": "fox"})
    (card / FIRST).write_bytes(data)
    survey.predict()
    assert get_checked_labels(survey) == {f"north/{FIRST}": "fox"}


def test_only_changed_files_are_read_and_tagging_repeats_no_prediction(survey, monkeypatch):
    write_card(card := survey.cards / "north", [1, 2, 3])
    survey.predict()
    data, stat = (card / FIRST).read_bytes(), (card / SECOND).stat()
    (card / FIRST).write_bytes(data[:2] + b"\xff\xfe\0\5fox" + data[2:] + b"trailer")
    write_image(card / SECOND, 2, corrected := get_time(1) + timedelta(hours=1))
    os.utime(card / SECOND, ns=(stat.st_atime_ns, stat.st_mtime_ns))
    read_paths, read_time = [], files.read_time
    monkeypatch.setattr(files, "read_time", lambda path: read_paths.append(path) or read_time(path))
    assert "2 photos were done before, 1 are new" in survey.predict()
    assert read_paths == [str(card / FIRST), str(card / SECOND)]
    assert survey.images()["datetime"][f"north/{SECOND}"] == str(corrected)


def test_interrupted_relinking_is_completed_when_the_survey_is_opened(survey, monkeypatch):
    write_card(survey.cards / "north", [1, 2])
    annotate_images(survey, {f"north/{FIRST}": "fox"})
    write_image(survey.cards / "north" / FIRST, 1, START, quality=60)

    def raise_interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(predicting, "apply_links", raise_interrupt)
    survey.predict(fails=True)
    images = conclude_survey(open_survey(survey.out), survey.out).images
    assert images["label"][images["checked"]].tolist() == ["fox"]


def test_suggestions_follow_a_corrected_clock_and_a_rename(cli, survey, tmp_path):
    write_card(survey.cards / "north", [1, 2])
    survey.predict()
    (table := tmp_path / "labels.csv").write_text(f"file_name,label,score\nnorth/{FIRST},lynx,1\n")
    cli("import-labels", survey.out, table, "--by-model")
    shutil.rmtree(survey.cards / "north")
    write_card(survey.cards / "ridge", [1, 2], LATER)
    survey.predict()
    assert survey.images()["label"][f"ridge/{FIRST}"] == "lynx"


def edit_stations(survey, stations):
    table = read(path := survey.out / "deployments.csv")
    table["Station"] = table["Card"].map(stations)
    table["latitude"], table["longitude"] = 50.0 + table.index, 4.0
    table.to_csv(path, index=False)


@pytest.mark.parametrize("is_absent_once", [False, True])
def test_edited_station_follows_a_renamed_card(survey, tmp_path, is_absent_once):
    write_card(survey.cards / "north", [1, 2])
    write_card(survey.cards / "south", [3, 4])
    survey.predict()
    edit_stations(survey, {"north": "Ridge", "south": "south"})
    for name in ("north", "south"):
        card = (survey.cards / name).rename(tmp_path / name)
        if is_absent_once:
            survey.predict()
        card.rename(survey.cards / f"{name}-a")
    survey.predict()
    expected = [["Ridge", "north-a", 50], ["south-a", "south-a", 51]]
    assert survey.rows("deployments.csv", "Station", "Card", "latitude") == expected


def test_edited_stations_follow_swapped_cards(survey):
    write_card(survey.cards / "north", [1, 2])
    write_card(survey.cards / "south", [3, 4, 5])
    survey.predict()
    edit_stations(survey, {"north": "Ridge", "south": "Valley"})
    swap_directories(survey.cards / "north", survey.cards / "south")
    for _ in range(2):
        survey.predict()
        assert survey.images()["station"].value_counts().to_dict() == {"Ridge": 2, "Valley": 3}
