"""The packed zip, started as the server starts it."""

import json
import shutil
import zipfile

import numpy as np
import pandas as pd
import pytest
from tests.helpers import TINY, imported_modules, read, run_main

from trapline.models.model import load_model
from trapline.prediction.pipeline import predict_frames
from trapline_harness.smoke.validation import validate_submission
from trapline_train.datasets.reading import read_dataset


@pytest.fixture
def data(held, tmp_path):
    return shutil.copytree(held / "data", tmp_path / "own")


def answers(archive, data, folder):
    result = run_main(archive, data, folder)
    assert result.returncode == 0, result.stderr[-2000:]
    return read(folder / "submission.csv").set_index("seq_id"), result.stderr


@pytest.mark.parametrize("name", ["voting_run", "seasons_run", "head_run"])
def test_the_zip_equals_the_training_side_model(request, name, cli, synthetic, held, tmp_path):
    run = request.getfixturevalue(name)
    cli("pack", run, "--out", tmp_path / "a.zip", "--precision", "float32")
    table, log = answers(tmp_path / "a.zip", held / "data", tmp_path / "server")
    assert "Engine: LiteRT on the CPU, float32" in log
    assert {"numpy", "tensorflow", "keras"} & imported_modules(log) == {"numpy"}
    in_keras = shutil.copytree(run, tmp_path / "run", ignore=shutil.ignore_patterns("*.tflite"))
    dataset = read_dataset(synthetic)
    # The server's ids name no site.
    frames = dataset.subset(dataset.touching(("S3",), ())).frames.assign(location="")
    expected = predict_frames(load_model(in_keras), frames)
    original = read(held / "id_map.csv").groupby("seq_id")["original_seq_id"].first()
    np.testing.assert_allclose(table, expected.sequences.loc[original[table.index]], atol=1e-4)
    assert table.min(axis=None) > 0 and table.max(axis=None) < 1


def test_on_a_server_it_writes_no_file_but_the_csv(head_zip, held, tmp_path):
    answers(head_zip, held / "data", tmp_path)
    with zipfile.ZipFile(head_zip) as archive:
        expected = {*archive.namelist(), "submission.csv"}
    files = (path for path in tmp_path.rglob("*") if path.is_file())
    assert {path.relative_to(tmp_path).as_posix() for path in files} == expected


def test_the_template_decides_rows_and_columns(head_zip, data, tmp_path):
    before, _ = answers(head_zip, data, tmp_path / "before")
    template = read(data / "submission_format.csv")[::-1].rename(columns={"zebra": "Zebra"})
    template.insert(1, "unicorn", 0.0)
    template.to_csv(data / "submission_format.csv", index=False)
    metadata = read(data / "test_metadata.csv").sample(frac=1, random_state=0)
    metadata.to_csv(data / "test_metadata.csv", index=False, sep=";", encoding="utf-8-sig")
    after, log = answers(head_zip, data, tmp_path / "after")
    validate_submission(tmp_path / "after/submission.csv", data / "submission_format.csv")
    assert after["Zebra"].equals(before["zebra"][::-1])
    assert after["unicorn"].eq(0.001).all() and "'unicorn'" in log


def test_damaged_bursts_get_their_other_frames_or_the_priors(head_zip, head_run, data, tmp_path):
    for path in [*data.glob("seq0000000_*"), data / "seq0000001_0000.JPG"]:
        path.write_bytes(b"")
    metadata = read(data / "test_metadata.csv")
    metadata[metadata["seq_id"].ne("seq0000002")].to_csv(data / "test_metadata.csv", index=False)
    table, log = answers(head_zip, data, tmp_path / "server")
    priors = json.loads((head_run / "manifest.json").read_text())["priors"]
    is_priors = [np.allclose(table.iloc[row], priors) for row in range(3)]
    assert is_priors == [True, False, True]
    assert "'seq0000000'" in log and "'seq0000002'" in log


@pytest.mark.parametrize("kept", [0, 0.3])
def test_mostly_unreadable_photos_stop_it(head_zip, data, tmp_path, kept):
    photos = sorted(data.glob("*.JPG"))
    for path in photos[int(kept * len(photos)) :]:
        path.unlink()
    result = run_main(head_zip, data, tmp_path / "server")
    assert result.returncode == 1 and "Most photos cannot be used" in result.stderr
    assert not (tmp_path / "server/submission.csv").exists()


def test_a_template_for_other_data_is_an_error(head_zip, data, tmp_path):
    template = read(data / "submission_format.csv")[["seq_id", "empty"]].assign(elk=0.0, fox=0.0)
    template.to_csv(data / "submission_format.csv", index=False)
    result = run_main(head_zip, data, tmp_path / "server")
    assert result.returncode == 1 and "is for another data set" in result.stderr


def test_iwildcam_from_training_to_score(cli, samples, tmp_path):
    data, places = samples / "missouri", "HV0406,GIG-04-04,GIG-02-03"
    recipe = ("--recipe=inceptionv3", "--epochs=1", "--set=finder=false", *TINY)
    cli("train", data, "--out", tmp_path / "run", *recipe, "--holdout-locations", places)
    cli("pack", tmp_path / "run", "--out", tmp_path / "a.zip", "--precision", "float32")
    cli("holdout", data, "--locations", places, "--out", tmp_path / "held")
    assert run_main(tmp_path / "a.zip", tmp_path / "held/data", tmp_path / "s").returncode == 0
    submission, labels = tmp_path / "s/submission.csv", tmp_path / "held/test_labels.csv"
    validate_submission(submission, tmp_path / "held/data/sample_submission.csv")
    given = pd.read_csv(submission)
    assert given.groupby(given["Id"].str[:10])["Category"].nunique().eq(1).all()
    report = ("--report", tmp_path / "r.html")
    figures = json.loads(cli("score", submission, labels, "--json", *report).stdout)
    assert figures["accuracy"] == given["Category"].eq(pd.read_csv(labels)["Category"]).mean()
    assert "agg_log_loss" not in figures
