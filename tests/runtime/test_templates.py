"""Templates that ask for a label, a count or probabilities, filled from known predictions."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from trapline.data.frames import Box, sequence_edges
from trapline.imaging.finding import pack_boxes
from trapline.io.tables import write_table
from trapline.prediction.pipeline import Predictions
from trapline.prediction.template import count_unpredicted, fill_template, read_task
from trapline_harness.smoke.validation import validate_submission
from trapline_schema.errors import TraplineError
from trapline_schema.manifest import Helper, Manifest, Member, View

VIEW = View("whole", 8, 8)
MANIFEST = Manifest(("coyote", "empty", "raccoon"), (0.2, 0.5, 0.3), False, (Member("n", VIEW),))
DETECTOR_MANIFEST = replace(MANIFEST, members=(Member("n", VIEW, finder=Helper("f", VIEW)),))
NUMERIC_MANIFEST = replace(MANIFEST, labels=("11", "0", "13"))
# An image's content is the index of its predicted label, and then its number of detected boxes.
IMAGES = {"test/a.jpg": "0 1", "test/b.JPG": "1 0", "test/c.png": "2 3"}
CATEGORIES = "category_id,name\n0,blank\n11,Coyote\n13,raccoon\n"
IWILDCAM_2019_HEADER = "date_captured,file_name,frame_num,id,location,rights_holder,seq_id"


def write_files(directory, files):
    for name, text in files.items():
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).write_text(text, encoding="utf-8")
    return directory


def predict_from_contents(frames, manifest):
    """Stand in for the networks, so that each answer shows which file was joined to its row."""
    paths = map(Path, frames["path"])
    contents = np.array([p.read_text().split() if p.exists() else [-1, 0] for p in paths], int)
    starts = sequence_edges(frames)[:-1]
    label_indices = contents[starts, 0]
    label_count = len(manifest.labels)
    probabilities = np.eye(label_count, dtype=np.float32)[label_indices] * 0.7 + 0.3 / label_count
    probabilities[label_indices < 0] = manifest.priors
    boxes = np.stack([pack_boxes((Box(0, 0, 1, 1),) * count) for count in contents[:, 1]])
    return Predictions(
        frames,
        np.full(len(frames), "ok"),
        pd.DataFrame(probabilities, pd.Index(frames["sequence"].iloc[starts]), manifest.labels),
        label_indices >= 0,
        np.zeros(len(starts), bool),
        None,
        boxes if manifest.members[0].finder else None,
    )


@pytest.fixture
def fill_csv(tmp_path):
    """Return the validated CSV's lines for `template`, beside `files`."""

    def fill_csv(template, files=IMAGES, manifest=MANIFEST, unpredicted_count=0):
        data = write_files(tmp_path / "data", {"sample_submission.csv": template, **files})
        task = read_task(data, manifest)
        predictions = predict_from_contents(task.frames, manifest)
        assert count_unpredicted(task, predictions) == unpredicted_count
        write_table(tmp_path / "out.csv", fill_template(task, predictions, manifest), "%.3g")
        validate_submission(tmp_path / "out.csv", data / "sample_submission.csv")
        return (tmp_path / "out.csv").read_text().split()

    return fill_csv


@pytest.mark.parametrize("header", ["id,label", "Image,Species", "Bild,Art", "ImageId,Predicted"])
@pytest.mark.parametrize(
    "ids", [("c", "a", "b"), ("c.png", "a.jpg", "b.jpg"), ("test/c", "test\\a", "./test/b")]
)
def test_names_for_a_directory_with_no_table(fill_csv, header, ids):
    template = "\n".join([header, *(f"{image_id},coyote" for image_id in ids)])
    expected = [f"{ids[0]},raccoon", f"{ids[1]},coyote", f"{ids[2]},empty"]
    assert fill_csv(template) == [header, *expected]


@pytest.mark.parametrize(
    "directory", ["test_images", "Test", "test/test", "images/test", "images", "."]
)
def test_test_images_are_not_confused_with_training_images(fill_csv, directory):
    files = {f"{directory}/007.jpg": "2 0", f"{directory}/._007.jpg": "", "train/007.jpg": "0 0"}
    assert fill_csv("label,image\nempty,007\n", files) == ["label,image", "raccoon,007"]


def test_probabilities_for_a_directory_with_no_table(fill_csv):
    template = "id,raccoon,blank,coyote\nc,0,0,0\na,0,0,0\nlost,0,0,0\n"
    expected = ["c,0.8,0.1,0.1", "a,0.1,0.1,0.8", "lost,0.3,0.5,0.2"]
    assert fill_csv(template, unpredicted_count=1)[1:] == expected


@pytest.mark.parametrize("table", ["id,file_name\nx,c.png\ny,a.jpg\n", "id,site\nx,1\ny,1\n"])
def test_probabilities_for_a_table_beside_a_directory(fill_csv, table):
    files = IMAGES | {"test.csv": table, "test/x.jpg": "2 0", "test/y.jpg": "0 0"}
    template = "id,raccoon,empty,coyote\ny,0,0,0\nx,0,0,0\n"
    assert fill_csv(template, files)[1:] == ["y,0.1,0.1,0.8", "x,0.8,0.1,0.1"]


def test_sole_probability_column_is_not_normalized(fill_csv):
    assert fill_csv("id,raccoon\na,0.5\nc,0.5\n")[1:] == ["a,0.1", "c,0.8"]


def test_binary_target_gets_the_probability_of_one(fill_csv):
    manifest = replace(MANIFEST, labels=("1", "0"), priors=(0.5, 0.5))
    assert fill_csv("id,label\na,0.5\nb,0.5\n", manifest=manifest)[1:] == ["a,0.85", "b,0.15"]


@pytest.mark.parametrize(
    ("files", "manifest"),
    [
        ({"categories.csv": CATEGORIES}, MANIFEST),
        ({"categories.csv": CATEGORIES}, NUMERIC_MANIFEST),
        ({"label_map.json": '{"empty": 0, "coyote": 11, "raccoon": 13}'}, MANIFEST),
        ({"train.csv": "id,label\nx,0\ny,11\nz,13\n"}, NUMERIC_MANIFEST),
        ({}, NUMERIC_MANIFEST),
        ({}, replace(MANIFEST, category_ids={"empty": "0", "coyote": "11", "raccoon": "13"})),
        # The competition's ids outrank those of the training data.
        ({"categories.csv": CATEGORIES}, replace(MANIFEST, category_ids={"coyote": "5"})),
    ],
)
def test_numeric_ids(fill_csv, files, manifest):
    answers = fill_csv("id,label\na,0\nb,0\nc,0\n", IMAGES | files, manifest)
    assert answers[1:] == ["a,11", "b,0", "c,13"]


@pytest.mark.parametrize(
    ("files", "manifest"),
    [
        ({"train.csv": "id,label\nx,blank\ny,Coyote\nz,raccoon\n"}, MANIFEST),
        ({"train_labels.csv": "id,blank,Coyote,raccoon\nx,1,0,0\n"}, MANIFEST),
        ({f"train/{name}/x.jpg": "" for name in ("blank", "Coyote", "raccoon")}, MANIFEST),
        ({"categories.csv": CATEGORIES}, NUMERIC_MANIFEST),
        ({}, replace(MANIFEST, category_ids={"empty": "blank"})),
    ],
)
def test_names_have_the_spelling_of_the_competition(fill_csv, files, manifest):
    answers = fill_csv("id,label\na,Coyote\nb,Coyote\nc,Coyote\n", IMAGES | files, manifest)
    assert answers[1:] == ["a,Coyote", "b,blank", "c,raccoon"]


def test_iwildcam_2019_answers_each_image_from_its_sequence(fill_csv):
    rows = [("a", 2, "s"), ("b", 1, "s"), ("c", 1, "t")]
    lines = [
        f"2016-01-01 10:00:00,{name}.jpg,{frame},{name},3,x,{seq}" for name, frame, seq in rows
    ]
    files = {"test_images/a.jpg": "1 0", "test_images/b.jpg": "2 0", "test_images/c.jpg": "0 0"}
    files["test.csv"] = "\n".join([IWILDCAM_2019_HEADER, *lines])
    assert fill_csv("Id,Predicted\nc,0\na,0\nb,0\n", files)[1:] == ["c,11", "a,13", "b,13"]


@pytest.mark.parametrize("heading", ["seq_id", "event"])
def test_a_label_per_sequence(fill_csv, heading):
    files = IMAGES | {"test.csv": f"{heading},file\ns,a.jpg\ns,b.JPG\nt,c.png\n"}
    assert fill_csv(f"{heading},label\nt,empty\ns,empty\n", files)[1:] == ["t,raccoon", "s,coyote"]


def build_iwildcam_2022(metadata_directory="metadata", box_categories=None):
    """Sequence `s` has a and b, three hours apart. Sequence `t` has c."""
    images = [
        {"id": name[0], "file_name": name, "seq_id": seq, "datetime": f"2013-07-01 {hour}:00:00"}
        for name, seq, hour in (("a.jpg", "s", 10), ("b.JPG", "s", 13), ("c.png", "t", 14))
    ]
    documents = {"test_information": {"images": images}}
    if box_categories:
        box = {"conf": 0.9, "bbox": [0, 0, 1, 1]}
        unconfident = {**box, "category": "1", "conf": 0.1}
        records = [
            {
                "file": path,
                "detections": [unconfident, *({**box, "category": c} for c in categories)],
            }
            for path, categories in zip(IMAGES, box_categories, strict=False)
        ]
        documents["mdv4_detections"] = {"images": records, "info": {"format_version": "1.0"}}
    return IMAGES | {
        f"{metadata_directory}/iwildcam2022_{role}.json": json.dumps(document)
        for role, document in documents.items()
    }


@pytest.mark.parametrize("metadata_directory", [".", "metadata", "metadata/metadata"])
def test_iwildcam_2022_counts_the_most_animals_in_one_frame(fill_csv, metadata_directory):
    files = build_iwildcam_2022(metadata_directory, ("1", "1123", "2"))
    assert fill_csv("Id,Predicted\nt,0\ns,0\n", files) == ["Id,Predicted", "t,0", "s,2"]


@pytest.mark.parametrize(("box_categories", "first_count"), [(None, 1), (("11", "1"), 2)])
def test_the_detector_counts_sequences_with_no_detections(fill_csv, box_categories, first_count):
    files = build_iwildcam_2022(box_categories=box_categories)
    answers = fill_csv("Id,Predicted\ns,0\nt,0\n", files, DETECTOR_MANIFEST)
    assert answers[1:] == [f"s,{first_count}", "t,3"]


def test_the_classifier_decides_presence_where_the_detector_counts(fill_csv):
    files = {"test/a.jpg": "0 0", "test/b.jpg": "1 2", "test/c.jpg": "2 2"}
    answers = fill_csv("id,count\na,0\nb,0\nc,0\n", files, DETECTOR_MANIFEST)
    assert answers[1:] == ["a,1", "b,0", "c,2"]


@pytest.mark.parametrize(
    ("template", "files", "message"),
    [
        ("id,label\na,0\n", {}, "asks for numeric category ids.*categories.csv"),
        ("id,label\na,0\n", {"train.csv": "id,label\nx,coyote\n"}, "numeric category ids"),
        ("id,label\na,\n", {"categories.csv": CATEGORIES}, "could take names or category ids"),
        ("id,label\na,0.5\n", {}, "asks for the probability of one label"),
        ("id,coyote\na,0\n", {}, "a probability, a flag or a count"),
        ("id,label\na,tulip\n", {}, "is for another data set"),
        ("id,label\na,coyote\n", {"train.csv": "id,label\nx,tulip\n"}, "is for another data set"),
        ("id,label\na,coyote\n", {"test/a.png": ""}, "matches several images"),
        ("id,count\na,0\n", {}, "no detections and the model has no finder"),
        ("id,label\na,coyote\n", {"test.csv": "Details,Values\nid,file\na,a.jpg"}, "a title"),
        ("id,label\na,coyote\n", {"train.csv": "Export\nid,label\nx,blank"}, "a title"),
        ("id,label\na,0\nb,n/a\n", {}, "only names or only integer ids"),
        ("id\na\n", {}, "no column for answers"),
        ("Id,Predicted\ns,0\n", {"test.csv": "seq_id,file\ns,a.jpg\n"}, "a category id or a count"),
        (
            "id,Predicted\na,0\n",
            {"train.csv": "id,count\nx,2\n", "categories.csv": CATEGORIES},
            "a category id or a count",
        ),
        (
            "id,label\na,0\n",
            {
                "train.csv": "id,label\nx,0\ny,1\nz,2\n",
                "label_map.json": '{"1": "coyote", "2": "empty", "3": "raccoon"}',
            },
            "category ids with no name: '0'",
        ),
    ],
)
def test_ambiguous_templates_are_refused(fill_csv, template, files, message):
    with pytest.raises(TraplineError, match=message):
        fill_csv(template, IMAGES | files)


def test_ids_of_other_training_data_are_refused(fill_csv):
    manifest = replace(MANIFEST, category_ids={"empty": "30", "coyote": "9", "raccoon": "3"})
    with pytest.raises(TraplineError, match="numeric category ids"):
        fill_csv("id,label\na,0\n", IMAGES | {"train.csv": "id,label\nx,0\ny,3\n"}, manifest)


def test_a_model_with_more_labels_answers_those_of_the_competition(fill_csv):
    labels = (*MANIFEST.labels, "lion", "zebra", "eland", "hyena")
    manifest = replace(MANIFEST, labels=labels, priors=(1 / 7,) * 7)
    files = IMAGES | {"categories.csv": CATEGORIES}
    assert fill_csv("id,label\na,0\nb,0\nc,0\n", files, manifest)[1:] == ["a,11", "b,0", "c,13"]


def test_a_model_with_more_numeric_labels_is_refused(fill_csv):
    manifest = replace(MANIFEST, labels=tuple("01234"), priors=(0.2,) * 5)
    with pytest.raises(TraplineError, match="is for another data set"):
        fill_csv("id,label\na,0\n", IMAGES | {"train.csv": "id,label\nx,0\ny,1\n"}, manifest)


@pytest.mark.parametrize("heading", ["n_individuals", "MaxCount", "Number of animals"])
def test_a_count_heading_gets_counts_and_not_category_ids(fill_csv, heading):
    files = IMAGES | {"categories.csv": CATEGORIES}
    answers = fill_csv(f"id,{heading}\na,0\nb,0\nc,0\n", files, DETECTOR_MANIFEST)
    assert answers[-3:] == ["a,1", "b,0", "c,3"]


def test_a_file_column_with_an_unknown_heading_outranks_the_ids(fill_csv):
    files = {"test/1.jpg": "0 0", "test/2.jpg": "2 0", "test.csv": "id,img\n1,2.jpg\n2,1.jpg\n"}
    assert fill_csv("id,label\n1,empty\n2,empty\n", files)[1:] == ["1,raccoon", "2,coyote"]


def test_integer_ids_match_zero_padded_file_names(fill_csv):
    files = {"test/000.jpg": "0 0", "test/007.jpg": "2 0", "test/100.jpg": "0 0"}
    files |= {"test/08.jpg": "2 0", "test/8.jpg": "0 0", "test/09.jpg": "2 0"}
    template = "id,label\n" + "".join(f"{key},empty\n" for key in (0, 7, 100, 8, "09", 9))
    expected = ["0,coyote", "7,raccoon", "100,coyote", "8,coyote", "09,raccoon", "9,empty"]
    assert fill_csv(template, files, unpredicted_count=1)[1:] == expected


@pytest.mark.parametrize("table", ["id,source\nc,https://example.org/a.jpg", "id,mask\nc,a.jpg"])
def test_urls_and_masks_are_not_file_names(fill_csv, table):
    assert fill_csv("id,label\nc,empty\n", IMAGES | {"test.csv": table})[1:] == ["c,raccoon"]
