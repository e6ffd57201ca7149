import json

import pandas as pd
import pytest
from tests.helpers import frames_of, photo, read

import trapline
from trapline.data.detection_matching import match_files
from trapline.data.detections import attach_detections, read_detections
from trapline_schema.errors import TraplineError
from trapline_train.datasets.reading import read_dataset

LONG = "58a022a4-23d2-11e8-a6a3.jpg"


def found(category="1", conf=0.9, bbox=(0.1, 0.1, 0.2, 0.2)):
    return {"category": category, "conf": conf, "bbox": bbox}


@pytest.mark.parametrize(
    ("photos", "records", "matches"),
    [
        (["/c/north/1.JPG"], ["south/1.JPG"], [-1]),
        (["/c/north/1.JPG"], ["D:\\c\\south\\1.JPG"], [-1]),
        (["/c/north/1.JPG", "/c/north/2.JPG"], ["north/1.JPG", "south/2.JPG"], [0, -1]),
        (["/c/north/DCIM/100RECNX/1.JPG"], ["/c/south/DCIM/100RECNX/1.JPG"], [-1]),
        (["/c/a/cam1/1.JPG"], ["/d/b/cam1/1.JPG", "/d/b2/cam2/1.JPG"], [-1]),
        (["/c/a/cam1/1.JPG"], ["b/cam1/1.JPG"], [-1]),
        (["/c/north/1.JPG", "/c/south/1.JPG"], ["1.JPG"], [-1, -1]),
        (["/c/north/1.JPG"], ["./1.jpg"], [0]),
        (["/c/north/1.JPG", "/c/south/1.JPG"], ["E:\\old\\south\\1.JPG"], [-1, 0]),
        (["/c/north/1.JPG"], ["/old/south/1.JPG", "/old/north/1.JPG"], [1]),
        ([f"/c/train/{LONG}"], [f"images/{LONG}"], [0]),
    ],
)
def test_folders_that_disagree_are_no_match(photos, records, matches):
    assert match_files(photos, records) == matches


def boxes_in(tmp_path, document):
    (tmp_path / "d.json").write_text(json.dumps(document))
    return read_detections(tmp_path / "d.json")[1]


def test_only_listed_confident_boxes_count(tmp_path):
    ignored = [found("0", bbox=None), found("9"), found(conf=-0.95), found(conf=0.1, bbox=[9] * 4)]
    images = [{"file": "a", "detections": ignored}, {"file": "b", "detections": [found("2")]}]
    images.append({"file": "c", "failure": "unreadable", "detections": []})
    listed = {"0": "empty", "1": "animal", "2": "Human"}
    none, (person,), failed = boxes_in(tmp_path, {"images": images, "detection_categories": listed})
    assert (none, person.kind, failed) == ((), "person", None)
    with pytest.raises(TraplineError, match=r"record 1 of 'images'.*bbox of four fractions"):
        boxes_in(tmp_path, {"images": [{"file": "a", "detections": [found(bbox=[9] * 4)]}]})


def test_speciesnets_boxes_are_read(tmp_path):
    records = [{"filepath": "c/a.jpg", "detections": [found(conf=0.3), found("3", 0.1)]}]
    records.append({"filepath": "c/b.jpg", "failures": ["DETECTOR"]})
    (tmp_path / "p.json").write_text(json.dumps({"predictions": records}))
    frames = frames_of(["a", "b"], paths=["/c/a.jpg", "/c/b.jpg"])
    (animal,), failed = attach_detections(frames, tmp_path / "p.json")["boxes"]
    assert (animal.kind, animal.confidence, failed) == ("animal", 0.3, None)


@pytest.mark.parametrize("name", ["head_run", "voting_run"])
def test_people_and_vehicles_are_no_wildlife_in_any_output(request, name, cli, tmp_path):
    shots = {
        "animal": ("10:00:00", [found(), found("2")]),
        "person": ("10:05:00", [found("2")]),
        "vehicle": ("10:10:00", [found("3"), found("2", 0.5)]),
    }
    for file, (time, _) in shots.items():
        photo(tmp_path / f"cards/A/{file}.jpg", taken=f"2020:01:01 {time}")
    images = [{"file": f"A/{file}.jpg", "detections": each} for file, (_, each) in shots.items()]
    (tmp_path / "cards/detections.json").write_text(json.dumps({"images": images}))
    run, out = request.getfixturevalue(name), tmp_path / "out"
    cli("predict", run, tmp_path / "cards", "--out", out, "--megadetector")
    animal, *others = read(out / "images.csv")["label"]
    assert others == ["person", "vehicle"] and animal not in others
    events = read(out / "events.csv").set_index("label")["photos"]
    assert events[others].tolist() == [1, 1] and events.max() == 1
    sequences = read(out / "sequences.csv").set_index("seq_id")[1:]
    assert sequences.idxmax(axis=1).tolist() == others
    assert sequences.drop(columns=others).max(axis=None) < 1e-5
    for record in json.loads((out / "classifications.json").read_text())["images"][1:]:
        assert not any("classifications" in each for each in record["detections"])


def test_people_are_exported_as_human_and_are_no_events_with_an_animal(cli, head_run, tmp_path):
    photo(tmp_path / "p/a.jpg")
    media = "mediaID,deploymentID,timestamp,filePath\nm,d,2020-01-01T10:00:00Z,a.jpg\n"
    (tmp_path / "p/media.csv").write_text(media)
    descriptor = {"resources": [{"name": "media", "path": "media.csv"}]}
    (tmp_path / "p/datapackage.json").write_text(json.dumps(descriptor))
    records = [{"file": "a.jpg", "detections": [found("2")]}]
    (tmp_path / "p/detections.json").write_text(json.dumps({"images": records}))
    cli("predict", head_run, tmp_path / "p", "--out", tmp_path / "out", "--camtrap-dp")
    (row,) = read(tmp_path / "out/observations.csv").itertuples()
    assert row.observationType == "human" and pd.isna(row.scientificName)
    assert "<b>0</b>Events of wildlife" in (tmp_path / "out/report.html").read_text()


def test_no_record_is_not_the_same_as_no_animal(voting_run, synthetic, tmp_path):
    dataset = read_dataset(synthetic)
    animals = dataset.frames["id"][dataset.frames["boxes"].map(bool)]
    animals = animals[animals.str.startswith("S3/")].str.removeprefix("S3/")
    images = trapline.predict(voting_run, synthetic / "S3").set_index("file_name").dropna()
    assert (
        images["needs_review"].all() and images["reason"].str.contains("no detector record").all()
    )
    # Motion stands in for the boxes in a burst.
    assert images["label"].reindex(animals).eq("empty").mean() < 0.5
    for at, name in enumerate(animals):
        (tmp_path / str(at)).mkdir()
        (tmp_path / f"{at}/a.jpg").symlink_to(synthetic / "S3" / name)
    alone = trapline.predict(voting_run, tmp_path)["label"]
    assert "empty" not in set(alone) and "unknown" in set(alone)
