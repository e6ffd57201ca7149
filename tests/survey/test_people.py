"""The flag "may show a person", and the outputs that share pixels."""

import io
import shutil
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from tests.helpers import clip, photo, read
from tests.stored_work import extract_fixture
from tests.survey.conftest import Field
from tests.survey.test_detector_boxes import make_detection, write_detections

import trapline
from trapline.data.detections import PERSON_DETECTED, PERSON_SEARCHED, read_detections
from trapline_harness.report import labelled, unlabelled
from trapline_schema.manifest import Helper, Manifest, Member, Provenance, View
from trapline_survey.decisions.ledger import Ledger
from trapline_survey.decisions.store import PAGE, Author, Decision
from trapline_survey.opening import open_survey
from trapline_survey.person_evidence import can_predict_people, mark_probable_people
from trapline_survey.training_data import read_checked
from trapline_train.datasets.dataset import MAY_SHOW_PERSON

ANIMAL, PERSON, VEHICLE = (make_detection(category, 0.97) for category in (1, 2, 3))
SEQUENCE, SINGLE = ["north/1.jpg", "north/2.jpg"], "north/3.jpg"


@pytest.fixture
def cards(survey):
    """A sequence of two images, and a single image on the next day."""
    for seed, (name, day) in enumerate(zip([*SEQUENCE, SINGLE], (1, 1, 2), strict=True)):
        photo(survey.cards / name, taken=f"2024:05:0{day} 06:00:0{seed}", seed=seed)
    return survey


def predict_with_boxes(survey, *first_image_boxes):
    boxes = {SEQUENCE[0]: list(first_image_boxes), SEQUENCE[1]: [ANIMAL], SINGLE: [ANIMAL]}
    path = write_detections(survey.out.with_name("boxes.json"), boxes)
    survey.predict("--detections", path)
    return path


def check_all(survey, label):
    survey.edit({name: {"label": label, "checked": True} for name in survey.images().index})
    survey.predict()


def get_cells(survey):
    return survey.images()["shows_person"].dropna().to_dict()


def list_sorted(directory):
    return sorted(path.name for path in directory.rglob("*.jpg"))


@pytest.fixture
def sort(cli, survey, tmp_path_factory):
    """Sort into a new directory, and return its images' names with the summary."""

    def run_sort(*options):
        directory = tmp_path_factory.mktemp("sorted")
        summary = cli("sort", survey.out, "--out", directory, *options).stdout
        return list_sorted(directory), summary

    return run_sort


@pytest.fixture
def pictured(monkeypatch):
    """The names of the files that the survey's report reads."""
    names, thumbnails = set(), unlabelled.thumbnails

    def record_names(frames, most):
        names.update(path.rpartition("/")[2] for path in frames["path"])
        return thumbnails(frames, most=most)

    monkeypatch.setattr(unlabelled, "thumbnails", record_names)
    return names


def list_public_files(survey):
    (survey.out / "project.toml").write_text(
        'title = "Wood"\ncontact = "Team"\nutc_offset = "+00:00"\nsampling_design = "targeted"\n'
        "photos_are_public = true\n[stations]\nnorth = [51.5, -4.7]\n"
    )
    warnings = survey.predict("--camtrap-dp")
    media = read(survey.out / "camtrap-dp/media.csv")
    return media["fileName"][media["filePublic"]].tolist(), warnings


def copy_run_with_label(run, directory, old_label, new_label):
    shutil.copytree(run, directory)
    manifest = (directory / "manifest.json").read_text()
    assert f'"{old_label}"' in manifest
    (directory / "manifest.json").write_text(manifest.replace(f'"{old_label}"', f'"{new_label}"'))
    return directory


@pytest.mark.parametrize(
    ("detections", "categories", "expected"),
    [
        ([ANIMAL], ("animal", "person"), [True, False]),
        ([], ("animal", "Humans"), [True, False]),
        (None, ("animal", "person"), [False, False]),
        ([ANIMAL], ("animal",), [False, False]),
        ([make_detection(2, 0.1)], ("animal", "hiker"), [True, True]),
        ([make_detection(2, 0.09)], ("animal", "person"), [True, False]),
        ([make_detection(2, -0.9)], ("animal", "person"), [True, False]),
        ([make_detection(2, 0.2)], ("animal", "vehicle"), [False, True]),
        ([make_detection(2, 0.15)], ("animal", "vehicle"), [False, False]),
    ],
)
def test_detector_record_screens_and_detects(tmp_path, detections, categories, expected):
    path = write_detections(tmp_path / "boxes.json", {"a.jpg": detections}, categories)
    records, _ = read_detections(path, for_survey=True)
    assert records[[PERSON_SEARCHED, PERSON_DETECTED]].iloc[0].tolist() == expected


@pytest.mark.parametrize(
    ("label", "example_count", "has_zero_shot_network", "view_kind", "expected"),
    [
        ("Humans", 5, False, "whole", True),
        ("hiker", 50, False, "subjects", True),
        ("person", 0, True, "subjects", True),
        ("person", 0, False, "whole", False),
        ("person", 4, False, "whole", False),
        ("person", 50, False, "square", False),
        ("vehicle", 50, True, "whole", False),
    ],
)
def test_can_predict_people(label, example_count, has_zero_shot_network, view_kind, expected):
    view = View(view_kind, 32, 32)
    member = Member("network", view, names=Helper("names", view) if has_zero_shot_network else None)
    provenance = Provenance({}, "data", 300, 99, {}, "", "none", with_detections=True)
    priors = (0.5, (example_count + 0.5) / 100)
    manifest = Manifest(("fox", label), priors, False, (member,), (provenance,))
    assert can_predict_people(manifest) == expected
    if not example_count:
        assert can_predict_people(replace(manifest, unseen_labels=(label,))) == expected


def test_probabilities_of_person_labels_add_up():
    probabilities = np.array([[0.7, 0.15, 0.15], [0.85, 0.15, 0], [np.nan] * 3])
    is_probable = mark_probable_people(probabilities, ["fox", "hiker", "park ranger"])
    assert is_probable.tolist() == [True, False, False]


@pytest.mark.parametrize(
    ("boxes", "label"),
    [([PERSON], "vehicle"), ([VEHICLE], "deer"), ([ANIMAL, make_detection(2, 0.12)], "deer")],
)
def test_box_flags_its_sequence_in_every_output(cards, sort, pictured, boxes, label):
    predict_with_boxes(cards, *boxes)
    cards.edit({name: {"label": label} for name in SEQUENCE} | {SINGLE: {"label": "deer"}})
    public_files, warnings = list_public_files(cards)
    assert get_cells(cards) == dict.fromkeys(SEQUENCE, "maybe")
    assert public_files == ["3.jpg"] and "2 that may show people" in warnings
    assert pictured == {"3.jpg"}
    names, summary = sort("--with-unchecked")
    assert names == ["3.jpg"] and "2 that may show people" in summary
    assert sort("--with-people")[0] == ["1.jpg", "2.jpg", "3.jpg"]


def test_flag_outlasts_its_evidence_and_the_file_names(cards, sort):
    path = predict_with_boxes(cards, PERSON)
    check_all(cards, "deer")
    predict_with_boxes(cards, ANIMAL)
    assert get_cells(cards) == dict.fromkeys(SEQUENCE, "maybe")
    path.unlink()
    shutil.rmtree(cards.out / "saved")
    (cards.cards / SEQUENCE[0]).rename(cards.cards / "north/renamed.jpg")
    (cards.cards / "north").rename(cards.cards / "west")
    cards.run = cards.run.with_name("fast")
    cards.predict("--burst-gap", "0s")
    expected = dict.fromkeys(["west/renamed.jpg", "west/2.jpg"], "maybe")
    assert get_cells(cards) == expected and sort()[0] == ["3.jpg"]
    (cards.out / "people.sqlite").unlink()
    cards.predict()
    assert get_cells(cards) == expected


def test_flag_returns_with_a_card_that_was_away(cards, tmp_path):
    predict_with_boxes(cards, PERSON).unlink()
    photo(cards.cards / "south/1.jpg", taken="2024:05:03 06:00:00", seed=9)
    (cards.cards / "north").rename(tmp_path / "away")
    cards.predict()
    assert get_cells(cards) == {}
    (tmp_path / "away").rename(cards.cards / "north")
    cards.predict()
    assert get_cells(cards) == dict.fromkeys(SEQUENCE, "maybe")


def test_only_an_explicit_no_clears_and_only_for_its_image(cards, sort, pictured):
    predict_with_boxes(cards, PERSON)
    cards.edit({SEQUENCE[0]: {"shows_person": ""}})
    check_all(cards, "deer")
    assert get_cells(cards) == dict.fromkeys(SEQUENCE, "maybe")
    cards.edit({SEQUENCE[1]: {"shows_person": "no"}})
    cards.predict()
    assert get_cells(cards) == {SEQUENCE[0]: "maybe", SEQUENCE[1]: "no"}
    assert sort()[0] == ["2.jpg", "3.jpg"] and pictured == {"2.jpg", "3.jpg"}
    cards.edit({SEQUENCE[1]: {"label": "hiker"}})
    assert "shows_person=no but are checked as a person" in cards.predict()
    assert "2.jpg" not in sort()[0]


def test_explicit_yes_flags_the_sequence(cards, sort):
    predict_with_boxes(cards, ANIMAL)
    cards.edit({SEQUENCE[0]: {"shows_person": "yes"}})
    assert sort()[0] == ["3.jpg"]


@pytest.mark.parametrize("label", ["Humans", "dog + hiker", "vehicle"])
def test_label_flags_after_it_is_replaced(cards, label):
    predict_with_boxes(cards, ANIMAL)
    ledger = Ledger(cards.out, open_survey(cards.out))
    for labels in (label.split(" + "), ["deer"]):
        ledger.add(Author(PAGE), [Decision(2, dict.fromkeys(labels))])
    cards.predict()
    assert cards.images()["label"][SINGLE] == "deer" and get_cells(cards)[SINGLE] == "maybe"


def test_model_label_flags_after_relabelling_and_another_model(cards, sort, tmp_path):
    cards.predict()
    probabilities = read(cards.out / "sequences.csv").set_index("seq_id").iloc[-1]
    original_run, label = cards.run, probabilities.drop("unknown", errors="ignore").idxmax()
    cards.run = copy_run_with_label(original_run, tmp_path / "run", label, "hiker")
    cards.predict()
    assert get_cells(cards)[SINGLE] == "maybe"
    cards.run = original_run
    check_all(cards, "deer")
    assert get_cells(cards)[SINGLE] == "maybe" and "3.jpg" not in sort()[0]


def test_imports_flag_images_whose_label_they_do_not_change(cli, cards, tmp_path):
    predict_with_boxes(cards, ANIMAL)
    check_all(cards, "deer")
    (table := tmp_path / "colleague.csv").write_text(f"file,label\n{SINGLE},staff\n")
    cli("import-labels", cards.out, table)
    assert get_cells(cards) == {SINGLE: "maybe"} and cards.images()["label"].eq("deer").all()
    for confidence, expected_count in ((0.1, 1), (0.3, 3)):
        rows = f"{SEQUENCE[0]},deer,0.7\n{SEQUENCE[0]},human,{confidence}\n"
        table.write_text(f"file,label,confidence\n{rows}")
        cli("import-labels", cards.out, table, "--by-model")
        assert len(get_cells(cards)) == expected_count


def test_person_box_in_imported_classifications_flags(cli, cards, tmp_path):
    predict_with_boxes(cards, ANIMAL)
    boxes = [ANIMAL | {"classifications": [["deer", 0.9]]}, PERSON]
    cli("import-labels", cards.out, write_detections(tmp_path / "other.json", {SINGLE: boxes}))
    assert get_cells(cards) == {SINGLE: "maybe"}


def test_video_flag_outlasts_its_detections(cli, survey, tmp_path):
    clip(survey.cards / "north/walk.mp4", [Image.new("RGB", (160, 120), "red")] * 2)
    boxes = {"north/walk.mp4": [make_detection(2, 0.97, frame_number=3)]}
    path = write_detections(tmp_path / "boxes.json", boxes, ("animal", "Humans"))
    survey.predict("--detections", path)
    path.unlink()
    check_all(survey, "opossum")
    cli("sort", survey.out, "--out", tmp_path / "sorted")
    assert not list((tmp_path / "sorted").rglob("*.mp4"))
    assert get_cells(survey) == {"north/walk.mp4": "maybe"}


def test_unscreened_images_are_shared_only_once_checked(cards, sort, pictured):
    cards.predict()
    names, summary = sort()
    assert names == [] and "3 that are unchecked" in summary and "--with-unchecked" in summary
    assert not pictured and "3 that are unchecked" in (cards.out / "report.html").read_text()
    assert sort("--with-unchecked")[0] == sort("--with-people")[0] == ["1.jpg", "2.jpg", "3.jpg"]
    cards.edit({SINGLE: {"label": "deer"}})
    public_files, warnings = list_public_files(cards)
    assert public_files == sort()[0] == ["3.jpg"] and pictured == {"3.jpg"}
    assert "2 that are unchecked" in warnings and get_cells(cards) == {}


def test_screening_is_per_image_and_needs_a_person_category(cards, sort, tmp_path):
    boxes = {SEQUENCE[0]: [ANIMAL], SEQUENCE[1]: None}
    cards.predict("--detections", path := write_detections(tmp_path / "boxes.json", boxes))
    assert sort()[0] == ["1.jpg"]
    write_detections(path, boxes, ["animal"])
    cards.predict()
    assert sort()[0] == []


def test_model_with_a_person_label_screens_usable_images(cards, sort, tmp_path):
    cards.predict()
    label = read(cards.out / "sequences.csv")[["elephant", "giraffe"]].max().idxmin()
    cards.run = copy_run_with_label(cards.run, tmp_path / "run", label, "Humans")
    cards.predict()
    unflagged = cards.images().index[cards.images()["shows_person"].isna()]
    assert sort()[0] == [name.removeprefix("north/") for name in unflagged] != []


def test_predict_without_output_directory_flags_and_writes_nothing(cards, tmp_path):
    path = write_detections(tmp_path / "boxes.json", {SINGLE: [PERSON]})
    paths = set(tmp_path.rglob("*"))
    images = trapline.predict(cards.run, cards.cards, detections=path)
    assert (
        images["shows_person"].tolist() == ["", "", "maybe"] and set(tmp_path.rglob("*")) == paths
    )


@pytest.mark.parametrize("options", [(), ("--link",)])
def test_second_sort_removes_copies_of_images_flagged_since(cli, cards, tmp_path, options):
    predict_with_boxes(cards, ANIMAL)
    command = "sort", cards.out, "--out", (directory := tmp_path / "sorted"), *options
    cli(*command)
    predict_with_boxes(cards, PERSON)
    check_all(cards, "deer")
    assert "Removed 2 earlier files" in cli(*command).stdout
    assert {path.name for path in directory.glob("*/*/*")} == {"3.jpg", "3.jpg.xmp"}
    assert list_sorted(cards.cards) == ["1.jpg", "2.jpg", "3.jpg"]


@pytest.mark.parametrize("change", ["original deleted", "copy tagged", "no sidecar"])
def test_second_sort_names_flagged_copies_that_it_cannot_remove(cli, cards, tmp_path, change):
    predict_with_boxes(cards, ANIMAL)
    cli(*(command := ("sort", cards.out, "--out", tmp_path / "sorted")))
    (copy,) = (tmp_path / "sorted").rglob("3.jpg")
    cards.edit({SINGLE: {"shows_person": "yes"}})
    if change == "original deleted":
        (cards.cards / SINGLE).unlink()
    elif change == "copy tagged":
        content = copy.read_bytes()
        copy.write_bytes(content[:2] + b"\xff\xfe\x00\x05tag" + content[2:])
    else:
        copy.with_name("3.jpg.xmp").unlink()
    error = cli(*command, fails=True).stderr
    assert "may show people" in error and "3.jpg" in error and copy.exists()


def test_label_without_examples_screens_nothing(cards, sort, tmp_path):
    cards.run = copy_run_with_label(cards.run, tmp_path / "run", "aardvark", "person")
    cards.predict()
    assert sort()[0] == []


def replace_stored_boxes(path, row):
    with np.load(path) as stored:
        arrays = dict(stored)
    boxes = pd.read_parquet(io.BytesIO(arrays["boxes"]))
    content = boxes[:1].assign(row=row, kind="person").to_parquet(index=False)
    np.savez(path, **arrays | {"boxes": np.frombuffer(content, np.uint8)})


@pytest.mark.parametrize(
    ("version", "evidence"), [(1, "probability"), (2, "box"), (2, "table"), (2, "suggestion")]
)
def test_older_survey_is_flagged_before_predict_replaces_it(cli, tmp_path, version, evidence):
    root = extract_fixture(version, tmp_path)
    directory = root / "survey"
    table = read(directory / "images.csv")
    row = table.index[table["label"].eq("giraffe")][0]
    expected = set(table["file_name"][table["seq_id"].eq(table["seq_id"][row])])
    if evidence == "box":
        replace_stored_boxes(directory / "saved/snapshot.npz", row)
    elif evidence == "suggestion":
        with np.load(directory / "saved/snapshot.npz") as stored:
            photos = pd.read_parquet(io.BytesIO(stored["photos"]))
        suggestion = photos.loc[[row], ["file_name", "picture", "taken"]]
        suggestion.assign(label="human", confidence=0.25).to_parquet(
            directory / "suggestions.parquet"
        )
    elif evidence == "table":
        shutil.rmtree(directory / "saved")
        table.loc[row, "model_label"] = "person"
        table.to_csv(directory / "images.csv", index=False)
    else:
        sequences = read(directory / "sequences.csv")
        is_person = sequences["seq_id"].eq(table["seq_id"][row])
        sequences.assign(human=0.3 * is_person).to_csv(directory / "sequences.csv", index=False)
    cli("predict", root / "default", root / "data", "--out", directory)
    images = read(directory / "images.csv")
    assert set(images["file_name"][images["shows_person"].eq("maybe")]) == expected


def test_training_report_omits_flagged_images(cards):
    predict_with_boxes(cards, ANIMAL, make_detection(2, 0.12))
    check_all(cards, "deer")
    frames = read_checked(cards.out).frames
    assert frames["id"][frames[MAY_SHOW_PERSON]].tolist() == SEQUENCE
    sequences = frames.groupby("sequence", sort=False)
    is_hidden = [labelled._may_show_person(rows, ["deer"], False) for _, rows in sequences]
    assert is_hidden == [True, False]


def test_refit_flags_similar_sequences_after_its_example_is_relabelled(cli, tmp_path):
    root = extract_fixture(2, tmp_path)
    survey = Field(cli, root / "default", root)
    survey.cards = root / "data"
    survey.predict()
    examples = [names[0] for names in survey.bursts("giraffe")[:-3]]
    survey.edit({name: {"label": "person"} for name in examples})
    survey.predict()
    probabilities = read(survey.out / "sequences.csv").set_index("seq_id")["person"]
    assert probabilities.between(0.2, 1, inclusive="neither").any()
    survey.edit({name: {"label": "giraffe"} for name in examples})
    survey.predict()
    images = survey.images()
    assert not images["label"].eq("person").any()
    flagged_ids = set(images["seq_id"][images["shows_person"].eq("maybe")])
    assert flagged_ids == set(probabilities.index[probabilities > 0.2])


def test_second_sort_of_an_older_survey_removes_flagged_copies(cli, tmp_path):
    directory = extract_fixture(2, tmp_path) / "survey"
    table = read(directory / "images.csv")
    row = table.index[table["label"].eq("giraffe")][0]
    replace_stored_boxes(directory / "saved/snapshot.npz", row)
    command = "sort", directory, "--out", tmp_path / "sorted"
    cli(*command, "--with-people")
    assert "Removed 3 earlier files" in cli(*command).stdout
    assert table["file_name"][row].rpartition("/")[2] not in " ".join(list_sorted(command[-1]))
