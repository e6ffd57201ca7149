"""Training data as Kaggle, iWildCam and WILDS distribute it."""

import json

import pytest
from tests.datasets.test_layouts import labels_of
from tests.runtime.test_templates import CATEGORIES, IWILDCAM_2019_HEADER, write_files

from trapline_schema.errors import TraplineError
from trapline_train.datasets.reading import read_dataset
from trapline_train.datasets.source import Source

IMAGES = dict.fromkeys(("train_images/a.jpg", "train_images/b.jpg", "test_images/a.jpg"), "")
WILDS = {
    "metadata.csv": (
        ",split,location_remapped,location,seq_id,y,category_id,datetime,filename\n"
        "0,train,0,100,s,0,0,2013-06-01 05:44:19.000,a.jpg\n"
        "1,id_val,1,101,t,1,11,2013-06-02 05:44:19.000,b.jpg\n"
    ),
    "categories.csv": "y,category_id,name\n0,0,empty\n1,11,coyote\n99999,3,paca\n99999,4,puma\n",
    "train/a.jpg": "",
    "train/b.jpg": "",
}


def get_labels_by_path(dataset, root):
    paths = dataset.frames.set_index("id")["path"].str.removeprefix(f"{root}/")
    return {paths[image_id]: labels for image_id, labels in labels_of(dataset).items()}


@pytest.mark.parametrize(
    "tables",
    [
        {"train.csv": "id,label\na,coyote\nb,blank\n"},
        {
            "Train.csv": "Bild;Art\na.jpg;coyote\nb.jpg;blank\n",
            "SampleSubmission.csv": "Bild,Art\nc,x",
        },
        {"train_labels.csv": "image_id,species\na,coyote\nb,blank\n"},
        {"train_labels.csv": "id,coyote,blank\na,1,0\nb,0,1\n"},
        {"labels.csv": "id,breed\na,coyote\nb,blank\n", "sample_submission.csv": "id,x,y\na,0,0"},
        {
            "train.csv": "id,coyote,blank\na,1,0\nb,0,1\n",
            "sample_submission.csv": "id,blank,coyote\na,0,0",
        },
        {"train.csv": "id,target\na,11\nb,0.0\n", "categories.csv": CATEGORIES.lower()},
        {
            "train_labels.csv": "id,label\n2,blank\n1,coyote\n",
            "train.csv": "id,file\n1,a.jpg\n2,b.jpg",
        },
    ],
)
def test_kaggle_tables(tmp_path, tables):
    dataset = read_dataset(write_files(tmp_path, IMAGES | tables))
    expected = {"train_images/a.jpg": {"coyote"}, "train_images/b.jpg": {"empty"}}
    assert get_labels_by_path(dataset, tmp_path) == expected
    assert dataset.category_ids in ({"empty": "blank"}, {"coyote": "11", "empty": "0"})


def test_plain_list_of_files_keeps_its_layout(tmp_path):
    write_files(tmp_path, IMAGES | {"train.csv": "file,label\ntrain_images/a.jpg,fox\n"})
    assert read_dataset(tmp_path).layout == read_dataset(tmp_path / "train.csv").layout == "csv"


def test_text_among_category_ids_is_refused(tmp_path):
    with pytest.raises(TraplineError, match="'c' has 'n/a', which is not an integer"):
        read_dataset(write_files(tmp_path, IMAGES | {"train.csv": "id,label\na,0\nb,1\nc,n/a\n"}))


def test_counts_are_not_read_as_labels(tmp_path):
    tables = {"train.csv": "id,count\na,2\n", "sample_submission.csv": "id,count\na,0\n"}
    with pytest.raises(TraplineError, match="--column label=HEADING"):
        read_dataset(write_files(tmp_path, IMAGES | tables))


def test_species_directories_beside_a_template(tmp_path):
    files = dict.fromkeys(("train/fox/a.jpg", "train/hare/b.jpg", "test/c.jpg"), "")
    write_files(tmp_path, files | {"sample_submission.csv": "file,species\nc.jpg,fox\n"})
    assert labels_of(read_dataset(tmp_path)) == {"fox/a.jpg": {"fox"}, "hare/b.jpg": {"hare"}}


@pytest.mark.parametrize("path", [".", "train.csv"])
def test_iwildcam_2019(tmp_path, path):
    rows = [(11, "a"), (13, "a"), (0, "b")]
    lines = [
        f"{label},2011-05-13 23:43:18,{name}.jpg,1,{name},33,x,s{name}" for label, name in rows
    ]
    table = "\n".join([f"category_id,{IWILDCAM_2019_HEADER}", *lines])
    dataset = read_dataset(write_files(tmp_path, IMAGES | {"train.csv": table}) / path)
    assert labels_of(dataset) == {"a": {"coyote", "raccoon"}, "b": {"empty"}}
    assert dataset.category_ids == {"coyote": "11", "raccoon": "13", "empty": "0"}
    assert dataset.frames[["sequence", "location", "season"]].iloc[0].tolist() == [
        "sa",
        "33",
        "2011",
    ]


@pytest.mark.parametrize("depth", [1, 2])
def test_iwildcam_2022(tmp_path, depth):
    annotations = {
        "images": [{"id": "a", "file_name": "a.jpg"}],
        "annotations": [{"image_id": "a", "category_id": 11}],
        "categories": [{"id": 11, "name": "coyote"}],
    }
    box = {"category": "1", "conf": 0.9, "bbox": [0, 0, 1, 1]}
    records = [
        {"file": "train/a.jpg", "detections": [box]},
        {"file": "test/a.jpg", "detections": []},
    ]
    files = {
        "metadata/" * depth + "iwildcam2022_train_annotations.json": json.dumps(annotations),
        "metadata/" * depth + "iwildcam2022_mdv4_detections.json": json.dumps({"images": records}),
        "train/" * depth + "a.jpg": "",
        "sample_submission.csv": "Id,Predicted\ns,0\n",
    }
    dataset = read_dataset(write_files(tmp_path, files))
    assert get_labels_by_path(dataset, tmp_path) == {"train/" * depth + "a.jpg": {"coyote"}}
    assert dataset.has_box().all()


@pytest.mark.parametrize("path", [".", "metadata.csv"])
def test_wilds(tmp_path, path):
    dataset = read_dataset(write_files(tmp_path, WILDS) / path)
    expected = {"train/a.jpg": {"empty"}, "train/b.jpg": {"coyote"}}
    assert get_labels_by_path(dataset, tmp_path) == expected
    assert dataset.locations_by_season() == {"train": ("100",), "id_val": ("101",)}
    assert dataset.category_ids == {"empty": "0", "coyote": "11"}


def test_wilds_with_an_undefined_category_is_refused(tmp_path):
    write_files(tmp_path, WILDS | {"categories.csv": "y,name\n0,empty\n"})
    with pytest.raises(TraplineError, match="row 3: y '1' is not defined"):
        read_dataset(tmp_path)


@pytest.mark.parametrize("option", ["images", "date_order"])
def test_options_with_no_effect_are_refused(tmp_path, option):
    write_files(tmp_path, {"fox/a.jpg": "", "hare/b.jpg": ""})
    value = tmp_path if option == "images" else "day-first"
    with pytest.raises(TraplineError, match=f"--{option.replace('_', '-')} does not apply"):
        read_dataset(Source(tmp_path, **{option: value}))
