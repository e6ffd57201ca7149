"""The notebook's cells, executed against a directory that stands in for /kaggle."""

import json
import os
import shutil
import subprocess
import sys

import pytest
from tests.helpers import read, run_main

from trapline_harness.smoke.validation import validate_submission


@pytest.fixture(scope="module")
def packed(cli, head_run, tmp_path_factory):
    directory = tmp_path_factory.mktemp("packed")
    cli("pack", head_run, "--out", directory / "a.zip", "--notebook", directory / "a.ipynb")
    return directory


@pytest.fixture
def root(tmp_path):
    for name in ("input", "working"):
        (tmp_path / "kaggle" / name).mkdir(parents=True)
    return tmp_path / "kaggle"


def execute_notebook(path, root, old="model=None", new="model=None"):
    cells = json.loads(path.read_bytes())["cells"]
    code = "\n".join("".join(cell["source"]) for cell in cells if cell["cell_type"] == "code")
    code = code.replace('"/kaggle/', f'"{root}/').replace(old, new)
    # The oldest server, where there is one, has nothing of trapline installed.
    python = os.environ.get("TRAPLINE_SERVER_PYTHONS", "").split(os.pathsep)[0] or sys.executable
    command = [python, "-I", "-c", code]
    return subprocess.run(command, cwd=root / "working", capture_output=True, text=True)


def list_files(directory):
    return {(path, path.stat().st_mtime_ns) for path in directory.rglob("*")}


@pytest.mark.parametrize(
    ("model", "data"),
    [("my-model", "contest"), ("datasets/me/my-model/a.zip", "competitions/contest")],
)
def test_it_writes_the_zips_csv_and_nothing_else(packed, held, root, tmp_path, model, data):
    shutil.copytree(held / "data", root / "input" / data)
    if model.endswith(".zip"):
        (root / "input" / model).parent.mkdir(parents=True)
        shutil.copyfile(packed / "a.zip", root / "input" / model)
    else:
        shutil.unpack_archive(packed / "a.zip", root / "input" / model)
    inputs = list_files(root / "input")
    result = execute_notebook(packed / "a.ipynb", root)
    assert result.returncode == 0 and "Engine: LiteRT" in result.stdout, result
    output = root / "working/submission.csv"
    assert list((root / "working").iterdir()) == [output]
    assert list_files(root / "input") == inputs
    run_main(packed / "a.zip", held / "data", tmp_path / "server")
    actual, expected = (
        read(p).set_index("seq_id") for p in (output, tmp_path / "server/submission.csv")
    )
    assert actual.idxmax(axis=1).equals(expected.idxmax(axis=1))


def test_a_label_template_and_a_test_directory_with_no_table(packed, held, root):
    shutil.unpack_archive(packed / "a.zip", root / "input/model")
    (data := root / "input/contest/test").mkdir(parents=True)
    images = sorted((held / "data").glob("*.JPG"))[:6]
    for image in images:
        shutil.copyfile(image, data / image.name)
    template = data.parent / "SampleSubmission.csv"
    template.write_text("id,label\n" + "".join(f"{image.stem},empty\n" for image in images))
    result = execute_notebook(packed / "a.ipynb", root)
    assert result.returncode == 0, result
    assert validate_submission(root / "working/submission.csv", template) == 6


def test_missing_or_ambiguous_inputs_and_a_crash_leave_no_csv(packed, root):
    notebook = packed / "a.ipynb"
    (root / "working/submission.csv").write_text("stale")
    assert "has no zip that trapline packed" in execute_notebook(notebook, root).stderr
    for name in ("one.zip", "two.zip"):
        shutil.copyfile(packed / "a.zip", root / "input" / name)
    assert "Set model to one of" in execute_notebook(notebook, root).stderr
    assert (
        "has no sample_submission.csv"
        in execute_notebook(notebook, root, new='model="one.zip"').stderr
    )
    (root / "input/contest").mkdir()
    (root / "input/contest/sample_submission.csv").write_text("")
    result = execute_notebook(notebook, root, new='model="one.zip"')
    assert "main.py exited with code 1" in result.stderr and "Error: " in result.stdout
    assert not list((root / "working").iterdir())


def test_only_an_unedited_notebook_is_replaced(cli, head_run, packed, tmp_path):
    notebook = shutil.copyfile(packed / "a.ipynb", tmp_path / "a.ipynb")
    command = ("pack", head_run, "--out", tmp_path / "a.zip", "--notebook", notebook)
    cli(*command)
    notebook.write_text(edited := notebook.read_text().replace("model=None", "model='mine'"))
    assert "Pass another path" in cli(*command, fails=True).stderr
    assert notebook.read_text() == edited
