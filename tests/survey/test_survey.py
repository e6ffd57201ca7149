import errno
import json
import os
import shutil
import sys

import numpy as np
import pandas as pd
import pytest
from tests.helpers import SAVING_OFTEN, kill_when, photo, read, start

import trapline
from trapline_schema.tables import DP_OBSERVATION_FIELDS
from trapline_survey.survey import agreeing_with
from trapline_train.storage import saved_results

TABLES = ("images.csv", "sequences.csv", "events.csv")


def contents(out):
    return [(out / name).read_bytes() for name in TABLES]


@pytest.fixture
def cards(tmp_path):
    root = tmp_path / "cards"
    photo(root / "north/DCIM/100RECNX/IMG_1.JPG", taken="2020:01:01 12:00:01")
    photo(root / "north/DCIM/101RECNX/IMG_1.JPG", taken="2020:01:01 12:00:00", tag="DateTime")
    photo(
        root / "north/DCIM/101RECNX/IMG_2.jpeg",
        taken="2020:01:01 12:20:00",
        tag="DateTimeDigitized",
    )
    photo(root / "north/DCIM/101RECNX/undated.jpg")
    photo(root / "=söder #2 森/IMG_1.JPG", taken="2020:01:01 12:00:00")
    (root / "=söder #2 森/broken.jpg").write_bytes(b"")
    for name in ("._IMG_1.JPG", ".DS_Store", "Thumbs.db"):
        (root / "north" / name).write_bytes(b"x")
    return root


def test_cameras_bursts_and_events(head_run, cards):
    images = trapline.predict(head_run, cards).set_index("file_name")
    first, south = "north/DCIM/101RECNX/IMG_1.JPG", "=söder #2 森"
    same_burst, later = "north/DCIM/100RECNX/IMG_1.JPG", "north/DCIM/101RECNX/IMG_2.jpeg"
    assert images["camera"].value_counts().to_dict() == {"north": 4, south: 2}
    assert images["seq_id"][first] == images["seq_id"][same_burst] != images["seq_id"][later]
    assert images["seq_id"].nunique() == 5 and images["seq_id"].str.fullmatch(r"burst-\w+").all()
    broken = images.loc[f"{south}/broken.jpg"]
    assert pd.isna(broken["label"]) and broken["needs_review"] and "empty" in broken["reason"]


def test_clock_offsets_and_spreadsheet_safety(cli, head_run, cards, tmp_path):
    before = {path: path.read_bytes() for path in cards.rglob("*") if path.is_file()}
    cli("predict", head_run, cards, "--out", tmp_path / "out", "--clock-offset", "north=-1h30m")
    images = read(tmp_path / "out/images.csv").set_index("file_name")
    assert images["datetime"]["north/DCIM/101RECNX/IMG_1.JPG"] == "2020-01-01 10:30:00"
    assert images["datetime"]["'=söder #2 森/IMG_1.JPG"] == "2020-01-01 12:00:00"
    assert before == {path: path.read_bytes() for path in cards.rglob("*") if path.is_file()}
    wrong = cli(
        "predict", head_run, cards, "--out", tmp_path / "o", "--clock-offset", "x=1h", fails=True
    )
    assert "no camera 'x'" in wrong.stderr


def test_a_repeat_keeps_the_clocks_and_cameras_that_were_given(head_run, cards, tmp_path, caplog):
    def repeat(**options):
        images = trapline.predict(head_run, cards, tmp_path / "out", **options)
        times = images.groupby("camera")["datetime"].min().astype(str).str[11:16]
        return {camera[:2]: time for camera, time in times.items()}

    assert repeat(clock_offsets={"north": -3600}) == {"no": "11:00", "=s": "12:00"}
    assert repeat(event_gap=60) == {"no": "11:00", "=s": "12:00"}
    assert repeat(clock_offsets={"=söder #2 森": 60}) == {"no": "11:00", "=s": "12:01"}
    assert repeat(clock_offsets={"north": 0}) == {"no": "12:00", "=s": "12:01"}
    shutil.rmtree(cards / "=söder #2 森")
    assert repeat() == {"no": "12:00"} and "There is no camera '=söder" in caplog.text
    trapline.predict(head_run, cards, tmp_path / "out", camera_level=3)
    assert trapline.predict(head_run, cards, tmp_path / "out")["camera"].nunique() == 2


def test_a_repeat_with_nothing_new_only_counts_again(head_run, cards, tmp_path, monkeypatch):
    trapline.predict(head_run, cards, tmp_path / "out")
    trapline.predict(head_run, cards, tmp_path / "fresh", event_gap=60)
    with monkeypatch.context() as patched:
        patched.setattr("trapline_survey.predicting.predict_and_save", None)
        trapline.predict(head_run, cards, tmp_path / "out", event_gap=60)
    assert contents(tmp_path / "out") == contents(tmp_path / "fresh")
    (cards / "north/DCIM/101RECNX/undated.jpg").rename(cards / "north/DCIM/101RECNX/z.jpg")
    assert "z.jpg" in " ".join(trapline.predict(head_run, cards, tmp_path / "out")["file_name"])


def test_a_repeat_keeps_the_detections_that_were_given(head_run, cards, tmp_path, caplog):
    name, path = "north/DCIM/101RECNX/IMG_2.jpeg", tmp_path / "boxes.json"
    box = {"category": "2", "conf": 0.99, "bbox": [0.1, 0.1, 0.5, 0.5]}
    categories = {"detection_categories": {"1": "animal", "2": "person"}}
    path.write_text(json.dumps({"images": [{"file": name, "detections": [box]}]} | categories))

    def label(**options):
        images = trapline.predict(head_run, cards, tmp_path / "out", **options)
        return images.set_index("file_name")["label"][name]

    assert label(detections=path) == label() == "person"
    path.unlink()
    assert label() != "person" and "boxes.json is gone" in caplog.text


def test_a_name_that_is_not_utf8(cli, head_run, tmp_path):
    photo(tmp_path / "cards" / os.fsdecode(b"caf\xe9.jpg"))
    photo(tmp_path / "cards/a.jpg")
    (tmp_path / "cards" / os.fsdecode(b"\xe9.jpg")).write_bytes(b"")
    cli("predict", head_run, tmp_path / "cards", "--out", tmp_path / "out", "--megadetector")
    assert sorted(read(tmp_path / "out/images.csv")["status"]) == ["ok", "ok", "unreadable"]


def test_killed_three_times_it_ends_as_an_unbroken_run(cli, voting_run, synthetic, tmp_path):
    cli("predict", voting_run, synthetic, "--out", tmp_path / "whole")
    out = tmp_path / "killed"
    for shards in (3, 12, 25):
        process = start(
            "predict",
            voting_run,
            synthetic,
            "--out",
            out,
            program=[sys.executable, "-c", SAVING_OFTEN],
        )
        kill_when(process, lambda shards=shards: len(list(out.glob("saved/*/0*.npz"))) >= shards)
        assert not (out / "images.csv").exists()
    assert "done before" in cli("predict", voting_run, synthetic, "--out", out).stderr
    assert contents(out) == contents(tmp_path / "whole")


def test_a_full_disk_leaves_no_half_file(cli, head_run, synthetic, tmp_path, monkeypatch):
    cli("predict", head_run, synthetic, "--out", tmp_path / "whole")
    out, room = tmp_path / "full", iter(range(5))

    def sync(_):
        if next(room, None) is None:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    with monkeypatch.context() as patch:
        patch.setattr(saved_results, "_SAVE_EVERY_SECONDS", 0)
        patch.setattr(os, "fsync", sync)
        assert "No space" in cli("predict", head_run, synthetic, "--out", out, fails=True).stderr
    assert len(list((out / "saved").glob("*/*.npz"))) == 4
    cli("predict", head_run, synthetic, "--out", out)
    assert contents(out) == contents(tmp_path / "whole")


def test_only_new_photos_are_processed(cli, head_run, synthetic, tmp_path):
    cards, out = tmp_path / "cards", tmp_path / "out"
    shutil.copytree(synthetic / "S1/C01", cards / "b")
    cli("predict", head_run, cards, "--out", out)
    shutil.copytree(synthetic / "S1/C02", cards / "a")
    said = cli("predict", head_run, cards, "--out", out).stderr
    assert "24 photos were done before, 24 are new" in said
    cli("predict", head_run, cards, "--out", tmp_path / "fresh")
    assert contents(out) == contents(tmp_path / "fresh") and not list(out.glob("*edited*"))


def test_another_jobs_folder_is_left_alone(cli, head_run, cards, synthetic, tmp_path):
    out = tmp_path / "out"
    cli("predict", head_run, cards, "--out", out)
    before = contents(out)
    for other in (cards / "north", synthetic / "S1"):
        assert "other folder" in cli("predict", head_run, other, "--out", out, fails=True).stderr
    assert "other files" in cli("predict", head_run, cards, "--out", cards, fails=True).stderr
    assert contents(out) == before


def test_megadetector_output_carries_the_labels(cli, head_run, synthetic, tmp_path):
    cli("predict", head_run, synthetic, "--out", tmp_path / "out", "--megadetector")
    document = json.loads((tmp_path / "out/classifications.json").read_text())
    images = read(tmp_path / "out/images.csv")
    assert [record["file"] for record in document["images"]] == images["file_name"].tolist()
    categories, other_labels = document["classification_categories"], images["other_labels"]
    for record, label, other in zip(document["images"], images["label"], other_labels, strict=True):
        assert ("failure" in record) == pd.isna(label)
        assert record["detections"] or pd.isna(label) or label == "empty"
        if detections := record["detections"]:
            actual = [categories[detection["classifications"][0][0]] for detection in detections]
            expected = {label, *(other.split(" + ") if pd.notna(other) else ())}
            assert actual[0] == label and set(actual) == expected


def test_camtrap_dp_observations_have_the_standards_fields(cli, head_run, samples, tmp_path):
    package = samples / "formats/camtrap-dp"
    cli("predict", head_run, package, "--out", tmp_path / "out", "--camtrap-dp")
    ours, media = (
        read(tmp_path / "out/observations.csv"),
        read(package / "media.csv").set_index("mediaID"),
    )
    assert tuple(ours) == tuple(read(package / "observations.csv")) == DP_OBSERVATION_FIELDS
    assert ours["mediaID"].nunique() == 10 and ours["observationID"].is_unique
    stamps = pd.to_datetime(media["timestamp"][ours["mediaID"]], utc=True).to_numpy()
    assert np.array_equal(pd.to_datetime(ours["eventStart"], format="%Y-%m-%dT%H:%M:%S%z"), stamps)
    assert ours["observationType"].isin(["animal", "blank"]).all()
    assert ours["scientificName"].isna().equals(ours["observationType"].eq("blank"))
    assert ours["classificationMethod"].eq("machine").all()
    assert ours["classificationProbability"].between(0, 1).all()


def test_real_photos_have_their_exif_times(head_run, samples):
    images = trapline.predict(head_run, samples / "originals")
    assert images["status"].tolist() == ["ok"] * 24
    assert images["datetime"].count() == 21


def test_a_bursts_probabilities_follow_the_label_that_a_vote_gave_its_photos():
    images = pd.DataFrame(
        {
            "seq_id": list("aabbc"),
            "label": ["hare", "hare", "empty", "fox", "fox"],
            "confidence": 0.1,
        }
    )
    chances = [[0.0, 0.9, 0.1], [0.8, 0.1, 0.1], [0.1, 0.7, 0.2]]
    table = agreeing_with(images, pd.DataFrame(chances, list("abc"), ["empty", "fox", "hare"]))
    np.testing.assert_allclose(table, [[0, 0.45, 0.55], [0.4, 0.55, 0.05], chances[2]], atol=1e-6)
