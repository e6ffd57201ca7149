"""A holdout has detections only where the competition's server would."""

import json

import pytest
from tests.helpers import photo

from trapline.data.detections import find_detections
from trapline_train.datasets.coco import IWILDCAM_DETECTIONS


def write_dataset(directory, detections_name=None):
    names = [f"{index}.jpg" for index in range(6)]
    rows = ["file,label,season"]
    for index, name in enumerate(names):
        photo(directory / name, seed=index)
        rows.append(f"{name},{('fox', 'hare')[index % 2]},S{index // 4}")
    (directory / "list.csv").write_text("\n".join(rows))
    if detections_name:
        box = {"category": "1", "conf": 0.9, "bbox": [0.1, 0.1, 0.5, 0.5]}
        images = [{"file": name, "detections": [box]} for name in names]
        document = {"images": images, "detection_categories": {"1": "animal"}}
        (directory / detections_name).write_text(json.dumps(document))
    return directory


@pytest.mark.parametrize(
    ("detections_name", "options", "is_included"),
    [
        ("detections.json", (), False),
        ("detections.json", ("--with-detections",), True),
        ("iwildcam2020_megadetector_results.json", (), True),
        ("iwildcam2020_megadetector_results.json", ("--without-detections",), False),
    ],
)
def test_only_an_organizers_detections_are_included_by_default(
    cli, tmp_path, detections_name, options, is_included
):
    data = write_dataset(tmp_path / "data", detections_name)
    log = cli("holdout", data, "--season=S1", "--out", tmp_path / "held", *options).stderr
    assert bool(find_detections(tmp_path / "held/data")) == is_included
    assert ("--with-detections" in log) == (not is_included and not options)


def test_a_repeat_removes_stale_detections(cli, tmp_path):
    data = write_dataset(tmp_path / "data", "detections.json")
    command = ("holdout", data, "--season=S1", "--out", tmp_path / "held")
    cli(*command, "--with-detections")
    assert find_detections(tmp_path / "held/data")
    cli(*command)
    assert find_detections(tmp_path / "held/data") is None and find_detections(data)


@pytest.mark.parametrize("detections_name", [None, "detections.json"])
def test_a_repeat_keeps_detections_that_the_user_added(cli, tmp_path, detections_name):
    data = write_dataset(tmp_path / "data", detections_name)
    command = ("holdout", data, "--season=S1", "--out", tmp_path / "held")
    cli(*command)
    (added := tmp_path / "held/data" / IWILDCAM_DETECTIONS).write_text('{"images": []}')
    assert "so it is kept, and a zip will use it" in cli(*command).stderr
    if detections_name:
        assert "so it is not replaced" in cli(*command, "--with-detections", fails=True).stderr
    assert added.read_text() == '{"images": []}'


def test_with_detections_is_refused_if_there_are_none(cli, tmp_path):
    command = (
        "holdout",
        write_dataset(tmp_path / "data"),
        "--season=S1",
        "--out",
        tmp_path / "held",
    )
    assert "--with-detections needs" in cli(*command, "--with-detections", fails=True).stderr


def test_a_holdout_inside_a_directory_per_species_is_refused(cli, tmp_path):
    for index in range(8):
        photo(tmp_path / ("fox", "hare")[index % 2] / "NS"[index // 4] / f"{index}.jpg", seed=index)
    error = cli("holdout", tmp_path, "--locations=N", "--out", tmp_path / "held", fails=True).stderr
    assert "Pass another path" in error and not (tmp_path / "held").exists()
