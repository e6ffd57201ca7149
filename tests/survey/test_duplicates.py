"""A card that is copied twice counts once."""

import shutil
from datetime import timedelta

import pytest
from tests.survey.cards import (
    BLACK,
    START,
    annotate_images,
    get_checked_labels,
    write_card,
    write_image,
)

SEEDS = [1, 2, BLACK, 3, 4]
TABLES = ["events.csv", "species.csv", "rates.csv", "effort.csv", "sequences.csv"]
TABLES += ["deployments.csv", "camtrapR/recordTable.csv", "classifications.json"]


def read_tables(survey):
    return {name: (survey.out / name).read_bytes() for name in TABLES}


def get_duplicates(survey):
    return survey.images()["duplicate_of"].dropna().to_dict()


@pytest.mark.parametrize(
    ("pattern", "start"),
    [
        ("a-second/{}", START),
        ("north/card2/DCIM/100RECNX/{}", START),
        ("north/again {}", START),
        ("east/renamed-{}", START),
        ("east/{}", START + timedelta(hours=1)),
    ],
)
def test_second_copy_changes_no_count(survey, tmp_path, pattern, start):
    seeds = SEEDS if not pattern.startswith("north/again") else [1, 2, 3]
    write_card(survey.cards / "north", seeds)
    annotate_images(survey, {"north/IMG_0001.JPG": "fox", "north/IMG_0002.JPG": "fox"})
    survey.predict("--megadetector")
    expected_tables, expected_duplicates = read_tables(survey), {}
    write_card(tmp_path / "card", seeds, start)
    for path in (tmp_path / "card").iterdir():
        (target := survey.cards / pattern.format(path.name)).parent.mkdir(
            exist_ok=True, parents=True
        )
        shutil.copy(path, target)
        expected_duplicates[pattern.format(path.name)] = f"north/{path.name}"
    for _ in range(2):
        assert f"{len(seeds)} files duplicate another" in survey.predict()
        assert read_tables(survey) == expected_tables
        assert get_duplicates(survey) == expected_duplicates
    assert get_checked_labels(survey)[pattern.format("IMG_0001.JPG")] == "fox"


@pytest.mark.parametrize("counts_second_download_first", [False, True])
def test_first_download_keeps_its_images_and_the_second_its_new_ones(
    survey, counts_second_download_first
):
    write_card(survey.cards / "east", [*SEEDS, 5, 6, 7])
    if counts_second_download_first:
        annotate_images(survey, {"east/IMG_0001.JPG": "fox"})
    write_card(survey.cards / "west", SEEDS)
    survey.predict()
    originals = survey.images().query("duplicate_of.isna()")
    assert originals["station"].value_counts().to_dict() == {"west": 5, "east": 3}
    periods = survey.rows("deployments.csv", "Station", "Setup_date")
    assert periods == [["east", "2024-05-06 08:00:35"], ["west", "2024-05-01 08:00:00"]]
    assert len(get_checked_labels(survey)) == 2 * counts_second_download_first


def test_successive_downloads_remain_one_camera(survey):
    for number in (1, 2, 3):
        write_card(survey.cards / f"north/card{number}", range(3 * number))
    survey.predict()
    assert set(survey.images()["camera"]) == {"north"} and len(get_duplicates(survey)) == 9
    assert get_duplicates(survey)["north/card3/IMG_0004.JPG"] == "north/card2/IMG_0004.JPG"


def test_selection_of_a_card_is_not_the_original(survey):
    write_card(survey.cards / "north", range(8))
    (survey.cards / "best").mkdir()
    shutil.copy(survey.cards / "north/IMG_0005.JPG", survey.cards / "best/fox.jpg")
    survey.predict()
    assert get_duplicates(survey) == {"best/fox.jpg": "north/IMG_0005.JPG"}


def test_decision_on_a_duplicate_applies_to_the_original_and_outlasts_it(survey):
    write_card(survey.cards / "north", SEEDS)
    shutil.copytree(survey.cards / "north", survey.cards / "backup")
    labels = {"IMG_0001.JPG": "fox", "IMG_0003.JPG": "bat"}
    annotate_images(survey, {f"backup/{name}": label for name, label in labels.items()})
    assert get_duplicates(survey)["backup/IMG_0001.JPG"] == "north/IMG_0001.JPG"
    assert get_checked_labels(survey)["north/IMG_0001.JPG"] == "fox"
    shutil.rmtree(survey.cards / "north")
    survey.predict()
    assert get_checked_labels(survey) == {f"backup/{name}": label for name, label in labels.items()}


def test_imported_label_of_a_duplicate_applies_to_the_original(cli, survey, tmp_path):
    write_card(survey.cards / "north", SEEDS)
    shutil.copytree(survey.cards / "north", survey.cards / "backup")
    survey.predict()
    (table := tmp_path / "labels.csv").write_text("file_name,label\nbackup/IMG_0002.JPG,fox\n")
    cli("import-labels", survey.out, table)
    survey.predict()
    assert get_checked_labels(survey)["north/IMG_0002.JPG"] == "fox"


def test_undated_copies_count_once(survey):
    for directory, count in (("a", 3), ("b", 2)):
        for seed in range(count):
            write_image(survey.cards / directory / f"{seed}.jpg", seed, None)
    survey.predict()
    assert get_duplicates(survey) == {"a/0.jpg": "b/0.jpg", "a/1.jpg": "b/1.jpg"}
