import json

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from tests.helpers import clip, frames_of, photo, read

from trapline.data.detections import read_detections
from trapline.data.frames import Box
from trapline_survey.detector_boxes import remove_repeated_boxes

ROCK = Box(0.85, 0.05, 0.1, 0.12, 0.5)


def make_frames(boxes, interval="24h", locations="north"):
    times = pd.date_range("2024-05-01", periods=len(boxes), freq=interval).tolist()
    frames = frames_of([f"{index:04}" for index in range(len(boxes))], times, locations)
    return frames.assign(boxes=pd.Series(boxes, dtype=object))


def write_detections(path, detections_by_file, categories=("animal", "person", "vehicle")):
    images = [{"file": name, "detections": boxes} for name, boxes in detections_by_file.items()]
    document = {"info": {"detector": "md_v5a.0.0.pt"}, "images": images}
    path.write_text(json.dumps(document | {"detection_categories": dict(enumerate(categories, 1))}))
    return path


def make_detection(category, confidence, x=0.1, **fields):
    return {"category": str(category), "conf": confidence, "bbox": [x, 0.3, 0.2, 0.4], **fields}


def test_jittering_static_box_is_removed_and_animals_remain():
    offsets = np.random.default_rng(0).uniform(-0.002, 0.002, (24, 2))
    animals = [(Box(0.02 * index, 0.3, 0.3, 0.4, 0.85),) for index in range(24)]
    rocks = [(ROCK._replace(x=0.86 + x, y=0.06 + y),) for x, y in offsets]
    boxes = [animal + rock for animal, rock in zip(animals, rocks, strict=True)]
    others = [None, (), (ROCK._replace(x=0.86, y=0.06, confidence=0.95),)]
    assert remove_repeated_boxes(make_frames(boxes + others))["boxes"].tolist() == animals + others


@pytest.mark.parametrize(
    ("boxes", "options"),
    [
        pytest.param([(ROCK,)] * 200, {"interval": "1min"}, id="one visit"),
        pytest.param([(ROCK,)] * 20, {"interval": "1h"}, id="resting in a time lapse"),
        pytest.param([(ROCK,)] * 24, {"locations": list("abc") * 8}, id="different cameras"),
        pytest.param([(ROCK._replace(confidence=0.95),)] * 24, {}, id="nest"),
        pytest.param([(ROCK._replace(kind="person"),)] * 24, {}, id="person"),
        pytest.param([(Box(0, 0, 1, 1, 0.5),)] * 24, {}, id="close-ups"),
        pytest.param(([(ROCK,)] + [()] * 9) * 12, {}, id="coincidence at a busy camera"),
        pytest.param([(), None], {}, id="no boxes"),
    ],
)
def test_boxes_of_real_subjects_remain(boxes, options):
    assert remove_repeated_boxes(make_frames(boxes, **options))["boxes"].tolist() == boxes


@pytest.mark.parametrize(
    ("jitter", "visitor_interval"),
    [(0, None), (0.01, None), (0, 10), (0.01, 1)],
    ids=["motionless", "jittering", "absent when others pass", "one of a pair"],
)
def test_animal_at_a_feeder_keeps_its_boxes(jitter, visitor_interval, caplog):
    offsets = np.random.default_rng(0).normal(0, jitter, (120, 4))
    boxes = [(Box(*(np.add(offset, [0.4, 0.4, 0.2, 0.2])), 0.7),) for offset in offsets]
    for index in range(0, 120, visitor_interval) if visitor_interval else ():
        visitor = (Box(index / 200, 0.7, 0.3, 0.3, 0.95),)
        boxes[index] = visitor + boxes[index] if visitor_interval == 1 else visitor
    assert remove_repeated_boxes(make_frames(boxes, "6h"))["boxes"].tolist() == boxes
    assert "may be of an animal at a feeder" in caplog.text


def test_static_box_is_also_removed_from_images_without_an_animal():
    animals = [(Box(0.02 * n, 0.3, 0.3, 0.4, 0.95),) if n % 4 == 0 else () for n in range(24)]
    frames = make_frames([(*animal, ROCK) for animal in animals])
    assert remove_repeated_boxes(frames)["boxes"].tolist() == animals


def test_static_box_is_reported_and_not_counted(cli, head_run, tmp_path):
    detections = {}
    for day in range(1, 13):
        photo(tmp_path / f"cards/north/{day}.jpg", taken=f"2024:05:{day:02} 21:00:00", seed=day)
        boxes = [make_detection(1, 0.95, 0.03 * day), make_detection(1, 0.5, 0.75)]
        detections[f"north/{day}.jpg"] = boxes
    write_detections(tmp_path / "cards/megadetector.json", detections)
    result = cli("predict", head_run, tmp_path / "cards", "--out", survey := tmp_path / "survey")
    assert "Ignored 12 detector boxes" in result.stderr and "north/1.jpg" in result.stderr
    (table := tmp_path / "labels.csv").write_text("file,label\n" + ",fox\n".join([*detections, ""]))
    cli("import-labels", survey, table)
    assert read(survey / "events.csv")["count"].tolist() == [1] * 12


def test_video_of_a_person_is_labelled_and_not_sorted(cli, head_run, tmp_path):
    (cards := tmp_path / "cards").mkdir()
    for name, colour in (("person.mp4", "red"), ("deer.mp4", "blue"), ("both.mp4", "green")):
        clip(cards / name, [Image.new("RGB", (160, 120), colour)] * 2)
    command = "predict", head_run, cards, "--out", (survey := tmp_path / "survey")
    cli(*command)  # The detections below must invalidate this result.
    people = [make_detection(2, 0.97, frame_number=number) for number in range(4)]
    deer = [make_detection(1, 0.9, x, frame_number=n) for n in range(4) for x in (0.1, 0.6)]
    detections = {"person.mp4": people, "deer.mp4": deer, "both.mp4": people + deer}
    write_detections(cards / "megadetector.json", detections)
    cli(*command)
    (table := tmp_path / "labels.csv").write_text("file,label\ndeer.mp4,deer\nboth.mp4,deer\n")
    cli("import-labels", survey, table)
    images = read(survey / "images.csv").set_index("file_name")
    assert images.loc["person.mp4", ["label", "count"]].tolist() == ["person", 1]
    assert images["count"]["deer.mp4"] == 2
    cli("sort", survey, "--out", tmp_path / "sorted")
    (sorted_video,) = (tmp_path / "sorted").rglob("*.mp4")
    assert sorted_video.name.endswith("deer.mp4")


def test_category_vocabulary_applies_to_surveys_and_leaves_training_boxes_unchanged(tmp_path):
    path = write_detections(tmp_path / "d.json", {"a.jpg": [make_detection(1, 0.9)]}, ["Hikers"])
    assert read_detections(path, for_survey=True)[1][0][0].kind == "person"
    assert read_detections(path)[1][0][0].kind == "animal"
