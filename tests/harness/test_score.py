import json
import math
import shutil

import pytest
from tests.helpers import read

LABELS = "seq_id,fox,empty\n007,1,0\n7,0,1\n"


@pytest.fixture
def score(cli, tmp_path):
    def run(submission, fails=False):
        (tmp_path / "s.csv").write_text(submission)
        (tmp_path / "l.csv").write_text(LABELS)
        result = cli("score", tmp_path / "s.csv", tmp_path / "l.csv", "--json", fails=fails)
        return result.stderr if fails else json.loads(result.stdout)

    return run


def test_two_tables_are_joined_by_id_and_name(score):
    figures = score("seq_id;Empty;Fox\n7;0,5;0,5\n007;0,2;0,9\n")
    total = -math.log(0.5 * 0.5 * 0.8 * 0.9)
    assert (figures["agg_log_loss"], figures["log_loss_per_sequence"]) == pytest.approx(
        (total / 4, total / 2)
    )
    assert "priors" not in figures


def test_strays_are_named(score):
    assert "lacks '7', and has 'x'" in score("seq_id,fox,empty\n007,1,0\nx,1,0\n", fails=True)
    assert "wrong labels: it lacks 'fox'" in score("seq_id,empty\n007,1\n7,1\n", fails=True)


def test_a_holdout_gives_nothing_away_and_copies_nothing(held, synthetic):
    inside = [path for path in (held / "data").iterdir() if path.suffix != ".JPG"]
    assert sorted(path.name for path in inside) == [
        "detections.json",
        "submission_format.csv",
        "test_metadata.csv",
    ]
    assert not any(word in path.read_text() for path in inside for word in ("S3", "C01"))
    for row in read(held / "id_map.csv").itertuples():
        link = held / "data" / row.file_name
        assert link.samefile(synthetic / row.original_id) and not link.is_symlink()


def test_scoring_on_a_season_that_was_trained_on_is_called_out(
    cli, head_zip, synthetic, held, tmp_path
):
    def figures(folder, labels="test_labels.csv"):
        template = folder / "data/submission_format.csv"
        return json.loads(
            cli("score", template, folder / labels, "--run", head_zip, "--json").stdout
        )

    cli("holdout", synthetic, "--season=S2", "--out", tmp_path / "s2")
    assert "trained on season 'S2'" in figures(tmp_path / "s2")["warning"]
    assert "warning" not in figures(held)
    labels = shutil.copy(synthetic / "train_labels.csv", tmp_path)
    by_ids = json.loads(cli("score", labels, labels, "--run", head_zip, "--json").stdout)
    assert "'S1', 'S2'" in by_ids["warning"] and "priors" not in by_ids


def test_check_counts_and_finds_damage_and_leaks(cli, synthetic, tmp_path):
    data = shutil.copytree(synthetic, tmp_path / "data")
    names = read(data / "train_metadata.csv")["file_name"]
    (data / names[5]).unlink()
    shutil.copyfile(data / names[0], data / names[200])
    output = cli("check", data, "--out", tmp_path / "problems.csv").stdout
    problems = read(tmp_path / "problems.csv").set_index("file_name")
    assert (
        problems["problem"][names[5]] == "missing"
        and problems["problem"].eq("unreadable").sum() == 6
    )
    assert problems["detail"][names[200]].endswith("in another season")
    assert "432 photos in 144 sequences" in output and "| C01    | 72     | 24 " in output
