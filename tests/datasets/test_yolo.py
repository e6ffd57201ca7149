"""YOLO data sets, as each tool lays them out."""

import pytest
from tests.datasets.test_layouts import labels_of
from tests.runtime.test_templates import write_files

from trapline_schema.errors import TraplineError
from trapline_train.datasets.reading import read_dataset

NAMES = "names: [fox, hare]\n"
FOX, HARE = "0 0.5 0.5 0.2 0.4\n", "1 0.5 0.5 0.2 0.4\n"
IMAGES_FIRST = "images/{split}/{name}.jpg", "labels/{split}/{name}.txt"
SPLITS_FIRST = "{split}/images/{name}.jpg", "{split}/labels/{name}.txt"
SIDE_BY_SIDE = "{split}/{name}.jpg", "{split}/{name}.txt"


def build_files(patterns, labels):
    """`labels` maps `split/name` to a label file's text, or to None for no file."""
    files = {}
    for key, text in labels.items():
        split, name = key.split("/", 1)
        image_path, label_path = (pattern.format(split=split, name=name) for pattern in patterns)
        files |= {image_path: ""} | ({} if text is None else {label_path: text})
    return files


def read_yolo(directory, labels, config=NAMES):
    files = build_files(IMAGES_FIRST, labels) | {"data.yaml": config}
    return read_dataset(write_files(directory, files))


@pytest.mark.parametrize(
    ("patterns", "files"),
    [
        (IMAGES_FIRST, {"data.yaml": "train: images/train\nval: images/valid\ntest:\n" + NAMES}),
        (IMAGES_FIRST, {"traps.yml": "\ufeffnames:\r\n  1: hare\r\n  0: fox\r\n"}),
        (
            IMAGES_FIRST,
            {
                "data.yaml": "path: ../datasets/x\ntrain: [images/train]\n"
                "val: images/valid\n" + NAMES
            },
        ),
        (
            IMAGES_FIRST,
            {"data.yaml": "train: C:\\x\\images\\train\nval: /x/images/valid/\n" + NAMES},
        ),
        (IMAGES_FIRST, {"classes.txt": "fox\nhare\n\n", "notes.json": '{"categories": []}'}),
        (
            IMAGES_FIRST,
            {
                "data.yaml": "path: .\ntrain: train.txt\nval: images/valid\n" + NAMES,
                "train.txt": "./images/train/a.jpg\ndata/images/train/b.1.jpg\n"
                "images/train/c.jpg\n",
            },
        ),
        (
            SPLITS_FIRST,
            {
                "data.yaml": "train: ../train/images\nval: ../valid/images\n"
                "test: ../test/images\nnc: 2\n" + NAMES
            },
        ),
        (SPLITS_FIRST, {"train/labels/classes.txt": "fox\nhare"}),
        (
            SIDE_BY_SIDE,
            {"train/_darknet.labels": "fox\nhare", "valid/_darknet.labels": "fox\nhare"},
        ),
    ],
)
def test_layouts(tmp_path, patterns, files):
    labels = {"train/a": FOX, "train/b.1": "", "train/c": None, "valid/d": HARE + FOX + FOX}
    dataset = read_dataset(write_files(tmp_path, build_files(patterns, labels) | files))
    assert dataset.layout == "yolo"
    assert list(labels_of(dataset).values()) == [{"fox"}, {"empty"}, {"empty"}, {"fox", "hare"}]
    assert dataset.frames["season"].tolist() == ["train"] * 3 + ["validation"]
    assert dataset.frames["location"].eq("").all()
    assert dataset.has_box().tolist() == [True, False, False, True]
    assert dataset.frames["boxes"].isna().all()  # They would reveal the labels.


@pytest.mark.parametrize(
    ("line", "config"),
    [
        ("0 0.5 0.5 0.2 0.4", ""),
        ("0.0\t0.5 0.5 2e-1 0.4 17", ""),
        ("0 0.4 0.3 0.6 0.5 0.5 0.7", ""),
        ("0 0.4 0.5 0.5 0.3 0.6 0.5 0.5 0.7", ""),
        ("0 0.5 0.5 0.2 0.4 0.1 0.1 2 0.9 0.9 2", "kpt_shape: [2, 3]\n"),
    ],
)
def test_boxes_polygons_and_poses_become_drawn_boxes(tmp_path, line, config):
    (box,) = read_yolo(tmp_path, {"train/a": line}, NAMES + config).drawn_boxes.to_numpy().tolist()
    assert box == pytest.approx(["images/train/a.jpg", "fox", 0.4, 0.3, 0.2, 0.4])


def test_a_line_with_a_confidence_is_from_a_model(tmp_path):
    dataset = read_yolo(tmp_path, {"train/a": FOX, "train/b": "1 0.5 0.5 0.2 0.4 0.81"})
    assert dataset.by_model.tolist() == [False, True]
    assert dataset.drawn_boxes["label"].tolist() == ["fox"]


def test_a_split_with_no_label_file_is_not_empty(tmp_path):
    assert labels_of(read_yolo(tmp_path, {"train/a": FOX, "test/b": None})) == {
        "images/train/a.jpg": {"fox"}
    }


def test_subdirectories_name_cameras_unless_they_name_classes(tmp_path):
    dataset = read_yolo(tmp_path, {"train/north/a": FOX, "train/hare/b": HARE})
    assert dataset.frames["location"].tolist() == ["", "north"]


def test_class_names_stay_text(tmp_path):
    assert read_yolo(tmp_path, {"train/a": FOX + HARE}, "names: [no, 007]").labels == ("007", "no")


def test_a_yaml_file_selects_among_several(tmp_path):
    files = build_files(IMAGES_FIRST, {"train/a": FOX}) | {
        "a.yaml": NAMES,
        "b.yaml": "names: [elk]",
    }
    with pytest.raises(TraplineError, match="several YOLO files"):
        read_dataset(write_files(tmp_path, files))
    assert read_dataset(tmp_path / "b.yaml").labels == ("elk",)


def test_species_directories_with_a_class_list_are_not_yolo(tmp_path):
    write_files(tmp_path, {"fox/a.jpg": "", "hare/b.jpg": "", "classes.txt": "fox\nhare"})
    assert read_dataset(tmp_path).layout == "folders"


@pytest.mark.parametrize(
    ("line", "config", "message"),
    [
        ("2 0.5 0.5 0.2 0.4", NAMES, r"a\.txt, line 1: class 2 is not among"),
        ("0 320 240 50 50", NAMES, "fractions from 0 to 1"),
        ("0 nan 0.5 0.2 0.4", NAMES, "fractions from 0 to 1"),
        ("0 0.5 0.5", NAMES, "at least 4 coordinates"),
        ("fox 0.5 0.5 0.2 0.4", NAMES, "line 1.*'fox'"),
        (FOX, "nc: 2", "no class names"),
        (FOX, "nc: 3\n" + NAMES, "`nc` is 3"),
        (FOX, "names: fox", "must be a list"),
        (FOX, "names: [fox", "not valid YAML"),
        (FOX, "train: elsewhere\n" + NAMES, "lists no image that exists"),
    ],
)
def test_invalid_files_are_refused(tmp_path, line, config, message):
    with pytest.raises(TraplineError, match=message):
        read_yolo(tmp_path, {"train/a": line}, config)
