import json

import pandas as pd
import pytest
from tests.helpers import frames_of, photo

from trapline.data.competition import seasons_and_sites
from trapline.data.detections import attach_detections, read_detections
from trapline_schema.errors import TraplineError
from trapline_train.datasets.reading import read_dataset


def labels_of(dataset):
    return {
        id: {label for label, present in zip(dataset.labels, row, strict=True) if present}
        for id, row in zip(dataset.frames["id"], dataset.targets, strict=True)
    }


def test_s10_is_a_site_as_well_as_a_season():
    seasons, sites = seasons_and_sites(pd.Index(["SER_S1#S10#1#10", "SER_S10#B03#1#1", "a1"]))
    assert (list(seasons), list(sites)) == (["S1", "S10", ""], ["S10", "B03", ""])


def test_hakuna_joins_by_id_and_names_strays(tmp_path, caplog):
    rows = "file_name,seq_id\nx\\2.jpg,b\n1.jpg,a\n3.jpg,unlabelled\n1.jpg,a\n"
    (tmp_path / "train_metadata.csv").write_text(rows)
    (tmp_path / "train_labels.csv").write_text("seq_id,fox,Empty\na,0,1\nstray,0,1\nb,1,0\n")
    dataset = read_dataset(tmp_path)
    assert labels_of(dataset) == {"1.jpg": {"empty"}, "x\\2.jpg": {"fox"}}
    assert dataset.frames["path"][1] == f"{tmp_path}/x/2.jpg"
    assert "'unlabelled'" in caplog.text and "'stray'" in caplog.text


def test_coco_with_two_species_numeric_ids_and_nan(tmp_path):
    document = {
        "images": [
            {"id": 1, "file_name": "a.jpg", "location": 4, "date_captured": "2020-01-01 10:00:00"},
            {"id": "2", "file_name": "b.jpg", "location": float("nan")},
        ],
        "categories": [{"id": 0, "name": "fox"}, {"id": 7, "name": "hare"}],
        "annotations": [{"image_id": i, "category_id": c} for i, c in [(1, 0), (1, 7), (2, 7)]],
    }
    (tmp_path / "any.json").write_text(json.dumps(document))
    dataset = read_dataset(tmp_path)
    assert labels_of(dataset) == {"1": {"fox", "hare"}, "2": {"hare"}}
    assert dataset.multi_label and dataset.frames["location"].tolist() == ["4", ""]


def test_a_folder_per_species(tmp_path):
    for name in ("fox/a.JPG", "fox/._a.JPG", "hare/north/a.jpeg"):
        photo(tmp_path / name)
    assert labels_of(read_dataset(tmp_path)) == {
        "fox/a.JPG": {"fox"},
        "hare/north/a.jpeg": {"hare"},
    }


def test_a_plain_csv_with_loose_capitals(tmp_path):
    (tmp_path / "mine.csv").write_text("File;Label\na.jpg;Fox\nb.jpg;fox\nc.jpg;blank\nd.jpg;\n")
    assert labels_of(read_dataset(tmp_path)) == {
        "a.jpg": {"fox"},
        "b.jpg": {"fox"},
        "c.jpg": {"empty"},
    }


def test_spellings_of_one_label_are_one_class(tmp_path):
    spellings = ["caf\u00e9", "cafe\u0301", "caf\u00e9", "Caf\u00e9."]
    rows = "".join(f"{at}.jpg,{label},s\n" for at, label in enumerate(spellings))
    (tmp_path / "mine.csv").write_text("File Name,Species,Seq Id\n" + rows, encoding="utf-8")
    dataset = read_dataset(tmp_path)
    assert dataset.labels == ("caf\u00e9",) and set(dataset.frames["sequence"]) == {"s"}


def test_an_unknown_layout_says_what_is_expected(tmp_path):
    photo(tmp_path / "a.jpg")
    with pytest.raises(TraplineError, match="no layout that trapline knows"):
        read_dataset(tmp_path)


def test_detections_match_by_path_and_threshold(tmp_path):
    def found(conf, category="1"):
        return {"category": category, "conf": conf, "bbox": [0.1, 0.1, 0.2, 0.2]}

    images = [
        {"file": "D:\\cards\\n\\1.jpg", "detections": [found(0.1), found(0.3), found(0.9, "2")]},
        {"file": "D:\\cards\\s\\1.jpg", "failure": None, "detections": []},
        {"file": "D:\\cards\\s\\2.jpg", "failure": "unreadable"},
    ]
    path = tmp_path / "d.json"
    path.write_text(json.dumps({"images": images, "info": {"detector": "md_v5a.0.0.pt"}}))
    frames = frames_of(["a", "b", "c"], paths=["/x/n/1.jpg", "/x/s/1.jpg", "/x/s/2.jpg"])
    north, south, failed = attach_detections(frames, path)["boxes"]
    assert [(box.kind, box.confidence) for box in north] == [("person", 0.9), ("animal", 0.3)]
    assert (south, failed) == ((), None)
    with pytest.raises(TraplineError, match="describes none of these photos"):
        attach_detections(frames_of(["a"], paths=["/other.jpg"]), path)


@pytest.mark.parametrize(
    ("name", "frames", "sequences", "labels"),
    [("california", 1093, 219, 12), ("missouri", 538, 80, 20)],
)
def test_real_data_sets(samples, name, frames, sequences, labels):
    dataset = read_dataset(samples / name)
    assert (len(dataset.frames), *dataset.sequence_labels().shape) == (frames, sequences, labels)


def test_real_formats(samples):
    package = read_dataset(samples / "formats/camtrap-dp")
    assert list(labels_of(package).values()) == [{"Ardea"}] * 10
    images, boxes = read_detections(samples / "formats/megadetector/ena24_mdv4.1_format1.0.json")
    assert len(images) == 8789
    assert min(box.confidence for each in boxes for box in each or ()) >= 0.6
