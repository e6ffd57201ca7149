"""A valid CSV is not enough to pass: it must hold predictions."""

import json
import shutil
import zipfile

import numpy as np
import pandas as pd
import pytest
from tests.helpers import read, zip_of

from trapline_train.storage.stored_models import read_manifest

ROWS = 40


@pytest.fixture
def data(held, tmp_path):
    return shutil.copytree(held / "data", tmp_path / "data")


@pytest.fixture
def smoke(cli, tmp_path):
    def run(archive, data, fails=False):
        options = (
            "--data",
            data,
            "--out",
            tmp_path / "out",
            "--engine=process",
            "--full-size=data",
        )
        result = cli("smoke", archive, *options, fails=fails)
        assert (tmp_path / "out/rejected.csv").exists() == fails
        return result.stderr if fails else result.stdout

    return run


@pytest.fixture
def smoke_answers(smoke, tmp_path):
    """Rehearse a zip that prints `log` and hands in `answers`."""

    def run(answers, log="", fails=False):
        per_image = "Category" in answers
        table = answers.rename_axis("Id" if per_image else "seq_id").to_csv()
        (data := tmp_path / "data").mkdir(exist_ok=True)
        (data / ("sample_submission.csv" if per_image else "submission_format.csv")).write_text(
            table
        )
        code = f"print({log!r}); open('submission.csv', 'w').write({table!r})"
        return smoke(zip_of(tmp_path / "a.zip", {"main.py": code}), data, fails)

    return run


def varied(rows=ROWS):
    return pd.DataFrame(np.random.default_rng(0).random((rows, 2)), columns=["fox", "empty"])


def write_iwildcam(data, names, sequences, labels, ids):
    images = [
        {"id": at, "file_name": name, "seq_id": sequence}
        for at, (name, sequence) in enumerate(zip(names, sequences, strict=True))
    ]
    categories = [{"id": at, "name": label} for at, label in enumerate(labels)]
    information = json.dumps({"images": images, "categories": categories})
    (data / "iwildcam2020_test_information.json").write_text(information)
    pd.DataFrame({"Id": ids, "Category": 0}).to_csv(data / "sample_submission.csv", index=False)


def test_a_few_priors_and_an_unseen_label_are_in_the_verdict(smoke, head_zip, data):
    template = read(data / "submission_format.csv").assign(unicorn=0.0)
    template.to_csv(data / "submission_format.csv", index=False)
    for path in data.glob("seq0000000_*"):
        path.write_bytes(b"")
    output = smoke(head_zip, data)
    assert output.startswith("Passed, but read the warnings: 48 valid rows")
    warnings = "\n".join(line for line in output.splitlines() if line.startswith("Warning: "))
    assert "1 of 48 rows (2.1%)" in warnings and "'seq0000000'" in warnings
    assert warnings.count("Labels that the model never saw") == 1
    assert "0.001 in every row, whatever the photos show: 'unicorn'" in warnings
    assert "Warning: Labels that the model never saw" in (data.parent / "out/log.txt").read_text()


def test_unusable_and_unlisted_sequences_add_up_to_a_failure(smoke, head_zip, data):
    for path in data.glob("seq000000[01]_*"):
        path.write_bytes(b"")
    metadata = read(data / "test_metadata.csv")
    metadata[metadata["seq_id"].ne("seq0000002")].to_csv(data / "test_metadata.csv", index=False)
    error = smoke(head_zip, data, fails=True)
    assert "Not predicted: 3 of 48 rows" in error and "'seq0000002'" in error


def test_iwildcam_rows_are_counted_as_photos(smoke, head_zip, held, tmp_path):
    data = shutil.copytree(held / "data", tmp_path / "data/test").parent
    metadata = read(data / "test/test_metadata.csv")
    rows, labels = len(metadata) + 1, read_manifest(head_zip).labels
    write_iwildcam(data, metadata["file_name"], metadata["seq_id"], labels, range(rows))
    damaged = list(data.glob("test/seq000000[0-3]_*"))
    for path in damaged:
        path.write_bytes(b"")
    assert f"Not predicted: {len(damaged) + 1} of {rows} rows" in smoke(head_zip, data, fails=True)


def test_the_limit_is_five_percent(smoke_answers):
    assert "2 of 40 rows (5.0%)" in smoke_answers(varied(), "Rows without a prediction: 2.")
    assert "3 of 40 rows" in smoke_answers(varied(), "Rows without a prediction: 3.", fails=True)


def test_the_status_file_decides_whatever_the_log_says(smoke, head_zip, data, tmp_path):
    with zipfile.ZipFile(head_zip) as archive:
        entries = {name: archive.read(name) for name in archive.namelist()}
    entries["main.py"] = b"import os; os.dup2(os.open(os.devnull, 1), 2)\n" + entries["main.py"]
    for path in data.glob("seq0000000_*"):
        path.write_bytes(b"")
    output = smoke(zip_of(tmp_path / "silent.zip", entries), data)
    assert (tmp_path / "out/log.txt").read_text() == ""
    assert "1 of 48 rows" in output and "'seq0000000'" in output and "Engine: LiteRT" in output


@pytest.mark.parametrize(
    ("status", "message"),
    [
        ("{", "not valid JSON"),
        ('{"format_version": 2}', "upgrade"),
        ('{"format_version": 1}', "missing key"),
    ],
)
def test_an_unreadable_status_file_is_an_error(cli, data, tmp_path, status, message):
    code = f"""
import os, shutil
shutil.copyfile("data/submission_format.csv", "submission.csv")
open(os.environ["TRAPLINE_STATUS_FILE"], "w").write({status!r})
"""
    options = ("--data", data, "--out", tmp_path / "out", "--engine=process")
    error = cli("smoke", zip_of(tmp_path / "a.zip", {"main.py": code}), *options, fails=True).stderr
    assert "status file" in error and message in error


def test_other_peoples_warnings_are_repeated_once(smoke_answers):
    log = "WARNING:root:no weights\nmain.py:3: UserWarning: slow\nfine\nWARNING:root:no weights"
    assert smoke_answers(varied(), log).splitlines()[1:3] == [
        "Warning: root:no weights",
        "Warning: UserWarning: slow",
    ]


@pytest.mark.parametrize(
    ("answers", "warning"),
    [
        (varied().assign(fox=0.25), "0.25 in every row, whatever the photos show: 'fox'"),
        (varied().mask(varied()["fox"] < 0.5, 0.3, axis=0), "the very same probabilities"),
        (varied().assign(fox=0.25, empty=0.75), "Every row has the same answer"),
        (pd.DataFrame({"Category": [7] * ROWS}), "Every row has the same answer"),
    ],
)
def test_signs_of_filling_in_are_named(smoke_answers, answers, warning):
    output = smoke_answers(answers)
    assert output.startswith("Passed, but") and warning in output


@pytest.mark.parametrize(
    "answers",
    [
        varied(),
        varied().round().assign(elk=0.0),
        varied().round().assign(empty=lambda table: 1 - table["fox"]).clip(0.07, 0.93),
        varied(3).assign(fox=0.25),
        pd.DataFrame({"Category": [0] * (ROWS - 1) + [7]}),
    ],
    ids=["soft", "hard", "clipped", "tiny", "mostly empty"],
)
def test_sound_answers_get_no_warning(smoke_answers, answers):
    assert smoke_answers(answers).startswith("Passed: ")


def test_the_id_column_may_stand_anywhere(smoke, head_zip, data):
    template = read(data / "submission_format.csv")
    template.iloc[:, ::-1].to_csv(data / "submission_format.csv", index=False)
    assert "48 valid rows" in smoke(head_zip, data)
