"""Scores that would flatter a model, or describe another one than the one that is packed."""

import json
import math
import shutil

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from tests.helpers import TINY, photo, read, run_main

import trapline
from trapline_harness.synthetic import DAMAGED_EVERY
from trapline_train.evaluation.figures import Evaluation, figures_of
from trapline_train.storage.stored_models import read_manifest


def test_the_baseline_is_the_better_of_the_priors_and_a_flat_guess():
    truth = pd.DataFrame(np.eye(4, dtype=np.uint8)[[0, 0, 0, 1]])

    def baseline(priors):
        return figures_of(Evaluation("", truth, np.full((4, 4), 0.3), np.array(priors)))["baseline"]

    assert baseline([0.7, 0.28, 0.01, 0.01])["name"] == "Training priors"
    flat = baseline([0.01, 0.01, 0.01, 0.97])
    assert flat["name"] == "A flat guess"
    assert flat["log_loss_per_sequence"] == pytest.approx(-math.log(0.25 * 0.75**3))


def test_iwildcam_intervals_resample_sequences(cli, tmp_path):
    ids = [f"{at:03}" for at in range(400)]
    pd.DataFrame({"Id": ids, "Category": 2}).to_csv(tmp_path / "l.csv", index=False)
    answers = pd.DataFrame({"Category": np.repeat([2.0, 3.0], 200), "Id": ids})
    answers.to_csv(tmp_path / "s.csv", index=False, float_format="%.2f")

    def width():
        result = cli("score", tmp_path / "s.csv", tmp_path / "l.csv", "--json")
        figures = json.loads(result.stdout)
        assert figures["accuracy"] == 0.5
        return np.ptp(figures["accuracy_interval"]), result.stderr

    narrow, said = width()
    assert "may be too narrow" in said
    images = [{"id": id, "file_name": id, "seq_id": int(id) // 25} for id in ids]
    document = {"images": images, "categories": [{"id": 2, "name": "fox"}]}
    (tmp_path / "iwildcam2020_test_information.json").write_text(json.dumps(document))
    assert width()[0] == pytest.approx(5 * narrow, rel=0.25)


def test_a_copy_of_a_held_out_photo_is_kept_from_training(cli, synthetic, tmp_path):
    data = shutil.copytree(synthetic, tmp_path / "data")
    held = photo(data / "S3/C01/C01_R1/S3_C01_R1_IMAG0001.JPG", taken="2020:01:01 10:00:00")
    copy = photo(data / "S1/C02/C02_R1/S1_C02_R1_IMAG0001.JPG")
    assert Image.open(held).tobytes() == Image.open(copy).tobytes()
    said = cli("train", data, "--out", tmp_path / "run", *TINY, "--holdout-season=S3").stderr
    assert "same picture" in said and copy.name in said
    unreadable_count = 288 // DAMAGED_EVERY
    assert read_manifest(tmp_path / "run").trained_on[0].frames == 288 - 3 - unreadable_count
    for command in (
        ("holdout", data, "--season=S3", "--out", tmp_path / "held"),
        ("cv", data, *TINY, "--by=season"),
        ("compare", data, tmp_path / "run"),
    ):
        assert "same picture" in cli(*command).stderr


@pytest.mark.parametrize(("cameras", "unit"), [("N", "day"), ("NS", "location")])
def test_cv_keeps_cameras_whole_or_says_that_it_cannot(cli, tmp_path, cameras, unit):
    for at in range(12):
        folder = tmp_path / ("fox", "hare")[at % 2] / cameras[at // 2 % len(cameras)]
        photo(folder / f"{at}.jpg", taken=f"2020:01:{at + 1:02} 10:00:00", seed=at)
    result = cli("cv", tmp_path, *TINY)
    assert f"The folds are whole {unit}s" in result.stdout
    assert ("says little about new cameras" in result.stderr) == (unit == "day")


def test_compare_and_pack_make_the_same_ensemble_whatever_the_order_of_labels(
    cli, voting_run, synthetic, held, tmp_path
):
    data = shutil.copytree(synthetic, tmp_path / "data")
    labels = read(data / "train_labels.csv").rename(columns={"guineafowl": "Guinea Fowl"})
    labels.iloc[:, ::-1].to_csv(data / "train_labels.csv", index=False)
    cli("train", data, "--out", tmp_path / "run", *TINY, "--holdout-season=S3")
    runs = (voting_run, tmp_path / "run")
    rows = json.loads(cli("compare", data, *runs, "--json").stdout)["rows"]
    assert rows[2]["accuracy"] > 0.8
    cli("pack", *runs, "--out", tmp_path / "a.zip", "--precision=float32")
    run_main(tmp_path / "a.zip", held / "data", tmp_path / "s")
    scored = cli("score", tmp_path / "s/submission.csv", held / "test_labels.csv", "--json")
    assert rows[4]["agg_log_loss"] == pytest.approx(json.loads(scored.stdout)["agg_log_loss"], 5e-3)


def test_a_template_with_its_id_last_and_a_label_spelled_twice(cli, head_zip, held, tmp_path):
    data = shutil.copytree(held / "data", tmp_path / "data")
    template = read(data / "submission_format.csv").rename(columns={"guineafowl": "Guinea_Fowl"})
    template = template.assign(blank=0.0).iloc[:, ::-1]
    template.to_csv(data / "submission_format.csv", index=False)
    options = ("--data", data, "--out", tmp_path / "out", "--labels", held / "test_labels.csv")
    cli("smoke", head_zip, *options, "--engine=process", "--full-size=data")
    table = read(tmp_path / "out/submission.csv")
    assert list(table) == list(template) and table["seq_id"].equals(template["seq_id"])
    assert table["blank"].equals(table["empty"]) and table["Guinea_Fowl"].max() > 0.5


def test_a_label_may_be_named_like_the_id_column(cli, tmp_path):
    rows = "file,label,season\n"
    for at in range(12):
        photo(tmp_path / f"data/{at}.jpg", ("red", "blue")[at % 2])
        rows += f"{at}.jpg,{('seq_id', 'fox')[at % 2]},S{at // 8}\n"
    (data := tmp_path / "data/list.csv").write_text(rows + "0.jpg,hare,S0\n")
    cli("train", data, "--out", tmp_path / "run", *TINY, "--holdout-season=S1")
    images = trapline.predict(tmp_path / "run", data.parent, tmp_path / "survey")
    assert images["label"].eq("seq_id").sum() == 6
    cli("cv", data, *TINY, "--by=season", "--out", tmp_path / "cv")
    cli("pack", tmp_path / "run", "--out", tmp_path / "a.zip", "--precision=float32")
    cli("holdout", data, "--season=S1", "--out", tmp_path / "held")
    run_main(tmp_path / "a.zip", tmp_path / "held/data", tmp_path / "s")
    tables = (tmp_path / "s/submission.csv", tmp_path / "held/test_labels.csv")
    assert json.loads(cli("score", *tables, "--json").stdout)["accuracy"] == 1
