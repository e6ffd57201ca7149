"""`score` on submissions that have one label or one count in each row."""

import json
import math

import pytest
from tests.helpers import read


@pytest.fixture
def run_score(cli, tmp_path):
    def run_score(submission, labels, *options, fails=False):
        paths = tmp_path / "submission.csv", tmp_path / "truth.csv"
        for path, text in zip(paths, (submission, labels), strict=True):
            path.write_text(text.replace(" ", "\n"))
        result = cli("score", *paths, *options, fails=fails)
        return json.loads(result.stdout) if "--json" in options else result.output

    return run_score


def test_names_are_scored_by_accuracy(run_score, tmp_path):
    tables = "id,label b,NA a,fox c,fox", "id,label,Usage a,fox,Public b,NA,Public c,NA,Private"
    scores = run_score(*tables, "--json", "--report", tmp_path / "report.html")
    assert scores["accuracy"] == scores["macro_f1"] == pytest.approx(2 / 3)
    assert "mean_absolute_error" not in scores


def test_counts_are_scored_by_mean_absolute_error(run_score, tmp_path):
    tables = "Id,Predicted b,5 a,1", "seq_id,count a,1 b,2"
    for _ in range(2):
        scores = run_score(*tables, "--json", "--losses", tmp_path / "losses.csv")
    assert (scores["mean_absolute_error"], scores["accuracy"]) == (1.5, 0.5)
    assert read(tmp_path / "losses.csv").set_index("seq_id")["loss"].to_dict() == {"b": 3, "a": 0}
    assert "Mean absolute error (leaderboard) | 1.500" in run_score(*tables)
    assert "--report does not apply" in run_score(
        *tables, "--report", tmp_path / "r.html", fails=True
    )


def test_integers_under_a_generic_heading_get_both_metrics(run_score):
    tables = "Id,Predicted b,5 a,1", "Id,Predicted a,1 b,2"
    scores = run_score(*tables, "--json")
    assert (scores["mean_absolute_error"], scores["accuracy"]) == (1.5, 0.5)
    output = run_score(*tables)
    assert "if the answers are counts" in output and "leaderboard" not in output


@pytest.mark.parametrize(
    ("submission", "labels", "message"),
    [
        ("id,label a,3", "id,label a,fox", "Both must be names"),
        ("id,count a,1.5", "id,count a,1", "whole number from 0"),
        ("id,count a,1", "id,count a,1 b,1", "lacks 'b'"),
    ],
)
def test_mismatched_tables_are_refused(run_score, submission, labels, message):
    assert message in run_score(submission, labels, fails=True)


def test_a_sole_probability_column_is_a_binary_target(run_score, tmp_path):
    tables = "id,fox a,0.9 b,0.2 c,0.6 d,0.1", "id,fox a,1 b,0 c,0 d,0"
    scores = run_score(*tables, "--json", "--report", tmp_path / "report.html")
    assert scores["agg_log_loss"] == pytest.approx(-math.log(0.9 * 0.8 * 0.4 * 0.9) / 4)
    assert (scores["accuracy"], scores["leaderboard"]) == (0.75, "agg_log_loss")
    assert scores["macro_f1"] == pytest.approx((2 / 3 + 4 / 5) / 2)


def test_tables_with_one_distinct_label_are_scored(run_score):
    scores = run_score("id,label a,fox b,fox", "id,label a,fox b,fox", "--json")
    assert scores["accuracy"] == scores["macro_f1"] == 1


def test_spellings_of_one_label_match(run_score):
    tables = "id,label a,Red_Fox b,empty c,deer", "id,label a,redfox b,blank c,blank"
    assert run_score(*tables, "--json")["accuracy"] == pytest.approx(2 / 3)
    assert "may require the exact spelling" in run_score(*tables)
