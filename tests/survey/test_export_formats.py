import io
import json
import shutil
import sqlite3
from contextlib import closing
from pathlib import PurePosixPath, PureWindowsPath
from xml.etree import ElementTree

import av
import numpy as np
import pandas as pd
import pytest
from PIL import Image, ImageDraw
from tests.helpers import clip, photo, read
from tests.survey.test_exports import validate

from trapline.imaging.clips import read_clip
from trapline_harness.survey_outputs import rewrite_outputs
from trapline_survey.decisions.store import build_sqlite_uri
from trapline_survey.review.clips import as_webm
from trapline_train.datasets.reading import read_dataset

PROJECT = 'title = "T"\ncontact = "C"\nutc_offset = "+01:00"\nsampling_design = "targeted"\n'
HEADER = "Station,Camera,latitude,longitude,Setup_date,Retrieval_date,Problem1_from,Problem1_to"
LEFT, RIGHT, OVERHANGING = [0.1, 0.1, 0.2, 0.2], [0.6, 0.5, 0.2, 0.3], [0.9, -0.1, 0.3, 0.5]
BOX_FIELDS = ["bboxX", "bboxY", "bboxWidth", "bboxHeight"]


def create_labelled_images(survey, rows):
    """`rows` are a file name, a time in May 2024 as `DD HH:MM:SS`, and a checked label."""
    for seed, (name, time, _) in enumerate(rows):
        photo(survey.cards / name, taken=f"2024:05:{time}", seed=seed)
    survey.predict()
    survey.edit({name: {"label": label, "checked": True} for name, _, label in rows if label})
    survey.predict()


def write_detections(survey, boxes_by_file):
    records = [
        {
            "file": name,
            "detections": [
                {"category": category, "conf": 0.9 - index / 10, "bbox": bbox}
                for index, (category, bbox) in enumerate(boxes)
            ],
        }
        for name, boxes in boxes_by_file.items()
    ]
    survey.cards.mkdir(exist_ok=True)
    (survey.cards / "detections.json").write_text(json.dumps({"images": records}))


def export_package(survey, deployment_rows, project=PROJECT):
    (path := survey.out.parent / "stations.csv").write_text("\n".join([HEADER, *deployment_rows]))
    (survey.out / "project.toml").write_text(project)
    survey.predict("--deployments", path, "--camtrap-dp")
    validate(package := survey.out / "camtrap-dp")
    return [read(package / f"{name}.csv") for name in ("deployments", "media", "observations")]


def select_level(observations, level):
    return observations[observations["observationLevel"].eq(level)]


def test_package_splits_deployments_at_problems(survey):
    times = ["02 06:00:07", "05 03:00:07", "09 06:00:07"]
    create_labelled_images(survey, [(f"A/{n}.jpg", time, "lynx") for n, time in enumerate(times)])
    deployments, media, observations = export_package(
        survey, ["A,,50,4,2024-05-01,2024-05-11,2024-05-05,2024-05-06"]
    )
    assert deployments[["deploymentID", "deploymentStart", "deploymentEnd"]].values.tolist() == [
        ["A #1", "2024-05-01T12:00:00+01:00", "2024-05-05T00:00:00+01:00"],
        ["A #2", "2024-05-07T00:00:00+01:00", "2024-05-11T12:00:00+01:00"],
    ]
    assert media["deploymentID"].tolist() == ["A #1", "A #1", "A #2"]
    assert select_level(observations, "event")["deploymentID"].tolist() == ["A #1", "A #2"]
    assert survey.rows("rates.csv", "events", "days") == [[2, 8]]
    assert observations["classificationProbability"].tolist() == [1] * 5


def test_package_keeps_media_of_a_deployment_that_never_worked(survey):
    create_labelled_images(survey, [("A/1.jpg", "02 06:00:07", "lynx")])
    deployments, media, observations = export_package(
        survey, ["A,,50,4,2024-05-01,2024-05-11,2024-05-01,2024-05-11"]
    )
    assert deployments["deploymentStart"].equals(deployments["deploymentEnd"])
    assert len(media) == 1 and observations["observationLevel"].tolist() == ["media"]


def test_package_events_do_not_overlap_and_match_the_rates(survey):
    generator = np.random.default_rng(0)
    labels = generator.choice(["empty", "empty", "lynx", "elk", "elk + lynx", "person"], 60)
    times = pd.Timestamp("2024-05-02 00:00:07") + pd.to_timedelta(
        generator.integers(2, 22, len(labels)).cumsum(), unit="min"
    )
    rows = [
        (f"A/{'ab'[index % 4 == 0]}/{index}.jpg", f"{time:%d %T}", label)
        for index, (time, label) in enumerate(zip(times, labels, strict=True))
    ]
    create_labelled_images(survey, rows)
    _, media, observations = export_package(
        survey, [f"A,{camera},50,4,2024-05-01,2024-05-11,," for camera in "ab"]
    )
    events = select_level(observations, "event")
    windows = events[["deploymentID", "eventStart", "eventEnd", "eventID"]].drop_duplicates()
    assert windows["eventID"].is_unique and len(windows) < len(events)
    for _, group in windows.sort_values("eventStart").groupby("deploymentID"):
        assert (group["eventStart"].to_numpy()[1:] > group["eventEnd"].to_numpy()[:-1]).all()
    actual_counts = events["scientificName"].fillna(events["observationType"]).value_counts()
    expected_counts = dict(survey.rows("rates.csv", "label", "events"))
    expected_counts["human"] = expected_counts.pop("person")
    assert actual_counts.drop("blank").to_dict() == expected_counts
    joined = select_level(observations, "media").merge(windows, on="deploymentID")
    is_covered = joined["eventStart_x"].between(joined["eventStart_y"], joined["eventEnd_y"])
    assert is_covered.equals(joined["eventID_x"].eq(joined["eventID_y"]))
    blank_ids = events["eventID"][events["observationType"].eq("blank")]
    in_blank_events = observations[observations["eventID"].isin(blank_ids)]
    assert set(in_blank_events["observationType"]) == {"blank"} and len(media) == len(rows)


def test_package_has_boxes(survey):
    animals = [("1", LEFT), ("1", RIGHT)]
    boxes = [animals, animals, animals, [("2", OVERHANGING), ("1", LEFT)], animals]
    labels = ["lynx", "lynx (5)", "lynx + elk", "lynx + person", "empty"]
    write_detections(survey, {f"A/{index}.jpg": value for index, value in enumerate(boxes)})
    rows = [(f"A/{n}.jpg", f"0{n + 2} 06:00:07", label) for n, label in enumerate(labels)]
    create_labelled_images(survey, rows)
    *_, observations = export_package(survey, ["A,,50,4,2024-05-01,2024-05-11,,"])
    actual, enclosing = select_level(observations, "media"), [0.1, 0.1, 0.7, 0.7]
    assert actual[["count", *BOX_FIELDS]].fillna(0).to_numpy().tolist() == [
        *([1, *LEFT], [1, *RIGHT]),
        [5, *enclosing],
        *([1, *enclosing], [1, *enclosing]),
        *([1, *LEFT], [1, 0.9, 0, 0.1, 0.4]),
        [0] * 5,
    ]
    assert select_level(observations, "event")[BOX_FIELDS].isna().all(axis=None)
    assert read_dataset(survey.out / "camtrap-dp").targets.sum() == 7


def test_package_has_both_licenses_or_neither(survey):
    create_labelled_images(survey, [("A/1.jpg", "02 06:00:07", "empty")])
    rows, path = ["A,,50,4,2024-05-01,2024-05-11,,"], survey.out / "camtrap-dp/datapackage.json"
    export_package(survey, rows)
    assert "licenses" not in json.loads(path.read_text())
    project = f'{PROJECT}data_license = "CC0-1.0"\n'
    export_package(survey, rows, f'{project}media_license = "https://example.org/terms"')
    assert json.loads(path.read_text())["licenses"] == [
        {"name": "CC0-1.0", "scope": "data"},
        {"path": "https://example.org/terms", "scope": "media"},
    ]
    for text in (project, f'{project}media_license = "CC BY"'):
        (survey.out / "project.toml").write_text(text)
        assert "media_license, as an identifier" in survey.predict("--camtrap-dp", fails=True)
    (survey.out / "project.toml").write_text(f'{PROJECT}[species]\ndata_license = "CC0-1.0"')
    assert "data_license above [stations]" in survey.predict("--camtrap-dp", fails=True)


def test_classifications_have_a_box_for_each_species(survey):
    whole_image = [0, 0, 1, 1]
    cases = [
        ("lynx + elk", [("1", LEFT), ("1", RIGHT)], [("1", LEFT, "lynx"), ("1", RIGHT, "elk")]),
        ("lynx + elk", [("1", LEFT)], [("1", LEFT, "lynx"), ("1", LEFT, "elk")]),
        ("lynx + elk", [], [("1", whole_image, "lynx"), ("1", whole_image, "elk")]),
        ("person + elk", [("2", LEFT), ("1", RIGHT)], [("2", LEFT), ("1", RIGHT, "elk")]),
        ("elk + person", [("1", RIGHT)], [("1", RIGHT, "elk"), ("2", whole_image)]),
        ("elk", [("3", RIGHT)], [("1", RIGHT, "elk")]),
        ("vehicle", [("2", LEFT), ("3", RIGHT)], [("3", RIGHT), ("2", LEFT)]),
    ]
    write_detections(survey, {f"A/{index}.jpg": case[1] for index, case in enumerate(cases)})
    rows = [(f"A/{n}.jpg", f"0{n + 2} 06:00:07", case[0]) for n, case in enumerate(cases)]
    create_labelled_images(survey, rows)
    survey.predict("--megadetector")
    document = json.loads((survey.out / "classifications.json").read_text())
    names = document["classification_categories"]
    for record, (*_, expected) in zip(document["images"], cases, strict=True):
        actual = [
            (box["category"], box["bbox"], *(names[id] for id, _ in box.get("classifications", ())))
            for box in record["detections"]
        ]
        assert actual == expected
        assert all(type(box["conf"]) is float for box in record["detections"])


def draw_scene(offset=None):
    image = Image.new("RGB", (160, 120), "gray")
    if offset is not None:
        ImageDraw.Draw(image).rectangle((offset, 0, offset + 30, 30), "red")
    return image


@pytest.mark.parametrize(
    ("name", "codec", "options"),
    [
        ("a.mp4", "libx264", {}),
        ("a.mp4", "libx264", {"g": "3"}),
        ("a.avi", "mjpeg", {}),
        ("a.avi", "libx264", {"bf": "0"}),
        ("a.mts", "libx264", {}),
        ("a.asf", "wmv2", {}),
    ],
)
def test_frame_numbers_identify_the_selected_frames(tmp_path, name, codec, options):
    scenes = [draw_scene(4 * index) for index in range(30)]
    video = read_clip(clip(tmp_path / name, scenes, codec, frames_each=1, **options), lambda _: 1)
    left_edges = [np.argmax(np.asarray(frame)[10, :, 1] < 64) for frame in video.frames]
    assert video.frame_numbers == [round(edge / 4) for edge in left_edges]


def test_classifications_of_videos_have_frame_rate_and_frame_number(survey):
    scenes = [draw_scene(), draw_scene(40), draw_scene()]
    path = clip(survey.cards / "A/1.mp4", scenes, taken="2024-05-02 06:00:07")
    clip(survey.cards / "A/2.avi", [draw_scene()], "mjpeg", "2024-05-03 06:00:07")
    (survey.cards / "A/3.mp4").write_bytes(b"not a video")
    survey.predict()
    survey.edit({"A/1.mp4": {"label": "lynx"}, "A/2.avi": {"label": "empty", "checked": True}})
    survey.predict("--megadetector")
    text = (survey.out / "classifications.json").read_text()
    records = {record["file"]: record for record in json.loads(text)["images"]}
    frame_rates = {name: record["frame_rate"] for name, record in records.items()}
    assert frame_rates == {"A/1.mp4": 10, "A/2.avi": 10, "A/3.mp4": -1}
    (frame_number,) = {box["frame_number"] for box in records["A/1.mp4"]["detections"]}
    assert frame_number in read_clip(path, lambda _: 1).frame_numbers
    shutil.rmtree(survey.cards)
    rewrite_outputs(survey.out)
    assert (survey.out / "classifications.json").read_text() == text


@pytest.mark.parametrize("degrees", [0, 90, 180, -90])
def test_converted_video_is_upright(tmp_path, degrees):
    with av.open(path := tmp_path / "a.mp4", "w") as container:
        stream = container.add_stream("libx264", 10, width=160, height=120)
        stream.set_display_rotation(degrees)
        for _ in range(3):
            container.mux(stream.encode(av.VideoFrame.from_image(draw_scene(0))))
        container.mux(stream.encode())
    with av.open(io.BytesIO(as_webm(path))) as container:
        actual = next(container.decode(video=0)).to_image()
    expected = draw_scene(0).rotate(degrees, expand=True)
    assert actual.size == expected.size
    assert np.abs(np.asarray(actual, int) - np.asarray(expected, int)).mean() < 3


@pytest.mark.parametrize(
    ("path", "expected"),
    [
        (PureWindowsPath(r"\\server\share\a b\d.sqlite"), "file:////server/share/a%20b/d.sqlite"),
        (PureWindowsPath(r"C:\a#1\d.sqlite"), "file:///C:/a%231/d.sqlite"),
        (PurePosixPath("/a?b/100%/d.sqlite"), "file:///a%3Fb/100%25/d.sqlite"),
    ],
)
def test_sqlite_uri_has_an_empty_authority(path, expected):
    assert build_sqlite_uri(path, "rw") == f"{expected}?mode=rw"


def test_sqlite_opens_a_path_with_two_leading_slashes(tmp_path):
    path = tmp_path / "é ?#%41.sqlite"
    uri = build_sqlite_uri(PurePosixPath(f"/{path}"), "rwc")
    with closing(sqlite3.connect(uri, uri=True)) as database:
        database.execute("CREATE TABLE example (value)")
    assert list(tmp_path.iterdir()) == [path]


def test_sort_handles_long_names_and_xml_noncharacters(cli, survey, tmp_path):
    stem = "鹿" * 80
    names = [f"A/{stem}.jpg", f"A/a{stem}.jpg", f"A/{'鹿' * 83}.jpg"]
    rows = [(name, f"0{n + 2} 06:00:07", "lynx\uffff\ufffex") for n, name in enumerate(names)]
    create_labelled_images(survey, rows)
    output_directory = tmp_path / "sorted"
    assert "Copied 3 files" in cli("sort", survey.out, "--out", output_directory).stdout
    assert "Copied 0 files" in cli("sort", survey.out, "--out", output_directory).stdout
    copies = list(output_directory.rglob("*.jpg"))
    originals = {(survey.cards / name).read_bytes() for name in names}
    assert {path.read_bytes() for path in copies} == originals
    for path in copies:
        assert "Species/lynx  x" in ElementTree.parse(f"{path}.xmp").getroot().itertext()
