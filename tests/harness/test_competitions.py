"""A competition with a photo and one label in each row, as Conser-vision has, start to end."""

import json
import shutil

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import log_loss
from tests.helpers import TINY, read, run_main

from trapline.io.tables import id_heading
from trapline_train.datasets.reading import read_dataset


@pytest.fixture(scope="module")
def data(synthetic, tmp_path_factory):
    folder = tmp_path_factory.mktemp("conser-vision")
    labels = read(synthetic / "train_labels.csv").set_index("seq_id").astype(float)
    labels = labels[labels.sum(axis=1) == 1].rename(columns={"empty": "blank"})
    photos = read(synthetic / "train_metadata.csv").drop_duplicates("seq_id").set_index("seq_id")
    photos = photos.loc[labels.index].assign(id=[f"{at:04}" for at in range(len(labels))])
    photos["site"] = photos.index.str.split("#").str[1]
    labels.index = pd.Index(photos["id"], name="id")
    is_test = photos.index.str.contains("S3#")
    for part, rows in (("train", ~is_test), ("test", is_test)):
        (folder / f"{part}_features").mkdir()
        own = photos[rows].assign(filepath=f"{part}_features/" + photos["id"] + ".jpg")
        for row in own.itertuples():
            shutil.copyfile(synthetic / row.file_name, folder / row.filepath)
        own[["id", "filepath", "site"]].to_csv(folder / f"{part}_features.csv", index=False)
    labels[~is_test].to_csv(folder / "train_labels.csv")
    labels[is_test].to_csv(folder.parent / "answers.csv")
    (labels[is_test] * 0).to_csv(folder / "submission_format.csv")
    return folder


@pytest.fixture(scope="module")
def run(cli, data, tmp_path_factory):
    cli("train", data, "--out", out := tmp_path_factory.mktemp("run"), *TINY)
    return out


@pytest.mark.parametrize(
    ("text", "heading"),
    [
        ("fox,ID\n1,0\n", "ID"),
        ("id,seq_id\n1,a\n", "seq_id"),
        ("fox;hare;photo no\n0,5;1e-3;17\n", "photo no"),
        ("number,fox\n0,1\n1,0\n", "number"),
    ],
)
def test_the_id_column_may_have_any_name_and_place(tmp_path, text, heading):
    (tmp_path / "a.csv").write_text(text)
    assert id_heading(tmp_path / "a.csv") == heading


def test_the_ids_may_be_the_files_names_and_empty_have_its_own_word(tmp_path):
    (tmp_path / "train.csv").write_text("filename,site\na.jpg,N\nb.jpg,S\n")
    rows = "filename,fox,No animal\nb.jpg,1,0\na.jpg,0,1\nTotal,1,1\n"
    (tmp_path / "train_labels.csv").write_text(rows)
    dataset = read_dataset(tmp_path)
    assert dataset.sequence_labels().idxmax(axis=1).to_dict() == {"a.jpg": "empty", "b.jpg": "fox"}
    assert dataset.frames["location"].tolist() == ["N", "S"] and dataset.leaderboard == "log_loss"


def test_submit_writes_what_the_zip_does_and_score_gives_its_log_loss(cli, data, run, tmp_path):
    cli("submit", run, data, "--out", out := tmp_path / "a.csv")
    cli("pack", run, "--out", tmp_path / "a.zip")
    assert run_main(tmp_path / "a.zip", data, tmp_path / "s").returncode == 0
    assert out.read_bytes() == (tmp_path / "s/submission.csv").read_bytes()
    cli("submit", tmp_path / "a.zip", data, "--out", tmp_path / "b.csv")
    assert out.read_bytes() == (tmp_path / "b.csv").read_bytes()
    answers = data.parent / "answers.csv"
    table, truth = (pd.read_csv(each, dtype={"id": str}, index_col=0) for each in (out, answers))
    assert table.index.equals(truth.index) and list(table) == list(truth)
    np.testing.assert_allclose(table.sum(axis=1), 1, atol=1e-6)
    figures = json.loads(
        cli("score", out, answers, "--json", "--losses", tmp_path / "l.csv").stdout
    )
    # scikit-learn warns of rows that sum to 1 only within the CSV's seven digits.
    normalized = table.div(table.sum(axis=1), axis=0)
    assert figures["log_loss"] == pytest.approx(log_loss(truth, normalized), rel=1e-5)
    assert read(tmp_path / "l.csv")["loss"].mean() == pytest.approx(figures["log_loss"], rel=1e-4)
    said = cli("score", out, answers).stdout
    assert said.count("leaderboard") == 1 and "Multi-class log loss (leaderboard)" in said


def test_submit_replaces_none_of_the_competitions_files_but_its_own_csv(cli, data, run, tmp_path):
    data = shutil.copytree(data, tmp_path / "data")
    (data / "train_features.csv").rename(data / "train.csv")
    for name in ("train_labels.csv", "test_features.csv"):
        (data / name).symlink_to((data / name).rename(tmp_path / f"linked-{name}"))
    for own in (*data.glob("*.csv"), *tmp_path.glob("linked-*"), next(data.rglob("*.jpg"))):
        assert "Pass another path" in cli("submit", run, data, "--out", own, fails=True).stderr
    for _ in range(2):
        assert "Wrote" in cli("submit", run, data, "--out", data / "mine.csv").stdout


def test_a_holdout_has_its_layout_and_is_rehearsed(cli, data, run, tmp_path):
    site = min(json.loads(cli("check", data, "--json").stdout)["cameras"])
    cli("holdout", data, "--locations", site, "--out", held := tmp_path / "held")
    assert set(read(held / "data/test_features.csv")) == {"id", "filepath", "site"}
    assert list(read(held / "test_labels.csv")) == list(read(data / "train_labels.csv"))
    cli("pack", run, "--out", tmp_path / "a.zip")
    options = ("--data", held / "data", "--out", tmp_path / "out", "--engine=process")
    assert "Passed" in cli("smoke", tmp_path / "a.zip", *options).stdout
    tables = tmp_path / "out/submission.csv", held / "test_labels.csv"
    assert "flatters it" in cli("score", *tables, "--report", tmp_path / "r.html").stderr


def test_compare_ranks_cross_validations_and_their_weights_go_to_submit(cli, data, run, tmp_path):
    good, poor = tmp_path / "good", tmp_path / "poor"
    said = json.loads(cli("cv", data, *TINY, "--out", good, "--json").stdout)
    shutil.copytree(good, poor)
    table = pd.read_csv(poor / "predictions.csv", dtype={"seq_id": str}, index_col=0)
    table.iloc[:, ::-1].set_axis(table.columns, axis=1).to_csv(poor / "predictions.csv")
    results = json.loads(cli("compare", data, poor, good, "--json").stdout)
    worse, better, blend = results["rows"]
    assert better["log_loss"] == pytest.approx(said["log_loss"], rel=1e-4)
    assert worse["rank"] == 3 and worse["difference_interval"][0] > 0
    assert worse["against"] == blend["against"] == str(good) and results["weight"][1] > 0.8
    weights = cli("compare", data, poor, good).stdout.split()[-4:]
    cli("submit", run, run, data, "--out", tmp_path / "both.csv", *weights)
    cli("submit", run, data, "--out", tmp_path / "one.csv")
    pd.testing.assert_frame_equal(
        read(tmp_path / "both.csv"), read(tmp_path / "one.csv"), atol=1e-5
    )
    assert "either runs or" in cli("compare", data, good, run, fails=True).stderr


def test_kaggle_layout_from_training_to_score(cli, data, tmp_path):
    kaggle, truth_path = tmp_path / "kaggle", tmp_path / "truth.csv"
    for split, source, target in (
        ("train", data / "train_labels.csv", kaggle / "train.csv"),
        ("test", data.parent / "answers.csv", truth_path),
    ):
        shutil.copytree(data / f"{split}_features", kaggle / f"{split}_images")
        labels = pd.read_csv(source, dtype={"id": str}, index_col="id").idxmax(axis=1)
        labels.rename("label").to_csv(target)
    truth = pd.read_csv(truth_path, dtype=str)
    truth.assign(label="zebra").to_csv(kaggle / "sample_submission.csv", index=False)
    cli("train", kaggle, "--out", tmp_path / "run", *TINY)
    cli("pack", tmp_path / "run", "--out", tmp_path / "a.zip")
    cli("submit", tmp_path / "run", kaggle, "--out", out := tmp_path / "a.csv")
    (kaggle / "train.csv").unlink()  # A server has no training table.
    options = ("--data", kaggle, "--out", tmp_path / "smoke", "--engine=process")
    assert "Passed" in cli("smoke", tmp_path / "a.zip", *options).stdout
    assert out.read_bytes() == (tmp_path / "smoke/submission.csv").read_bytes()
    answers = pd.read_csv(out, dtype=str)
    assert answers["id"].equals(truth["id"]) and "blank" in answers["label"].tolist()
    scores = json.loads(cli("score", out, truth_path, "--json").stdout)
    assert scores["accuracy"] == answers["label"].eq(truth["label"]).mean()
