import os
import subprocess
import sys
import zipfile

from tests.helpers import ROOT, finish, start, zip_of


def test_help_imports_nothing_heavy():
    command = [sys.executable, "-X", "importtime", "-m", "trapline_harness", "--help"]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "smoke" in result.stdout
    assert not any(name in result.stderr for name in ("numpy", "pandas", "keras", "jinja2"))


def test_a_mistake_is_one_line(cli, tmp_path):
    archive = zip_of(tmp_path / "a.zip", {"main.py": ""})
    result = cli("predict", archive, tmp_path, "--out", tmp_path / "out", fails=True)
    assert result.stderr.startswith("Error: ") and result.stderr.count("\n") == 1


def test_the_wheel_carries_what_the_commands_need(head_run, head_zip, tmp_path):
    subprocess.run(
        [sys.executable, "-m", "uv", "build", "--quiet", "--out-dir", tmp_path, ROOT], check=True
    )
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        wheel.extractall(site := tmp_path / "site")
        assert set(wheel.namelist()) >= {
            "trapline_harness/from_root/Dockerfile",
            "trapline_harness/from_root/requirements.txt",
            "trapline_harness/report/templates/base.html",
            "trapline_train/recipes/default.toml",
            "trapline_train/recipes/ensembles/winners.toml",
            "trapline_train/finder/weights.npz",
            "trapline_train/finder/WEIGHTS.md",
            "trapline_train/revisions.toml",
            "trapline_train/storage/released_code.json",
            "trapline_survey/api.py",
        }
    arguments = ("pack", head_run, "--out", tmp_path / "a.zip", "--precision=float32")
    finish(
        start(
            *arguments,
            PYTHONPATH=os.pathsep.join([str(site), str(ROOT)]),
            PYTHONDONTWRITEBYTECODE="",
        )
    )
    assert list(site.rglob("zip_code*.pyc")), "it was not the wheel's code that ran"
    assert (tmp_path / "a.zip").read_bytes() == head_zip.read_bytes()


def test_the_source_has_no_symbolic_link():
    """Git on Windows checks one out as a line of text."""
    folders = ("benchmarks", "data_schema", "docs", "harness", "submission", "tests", "train")
    paths = [*ROOT.iterdir(), *(path for name in folders for path in (ROOT / name).rglob("*"))]
    assert [path for path in paths if path.is_symlink() and path.is_file()] == []
