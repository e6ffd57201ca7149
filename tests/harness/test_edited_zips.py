"""`submit` and `predict` do not run a zip's code, so they refuse a zip whose code was edited."""

import json
import zipfile
from hashlib import sha256

import pytest
from tests.helpers import zip_of
from tests.stored_work import FORMAT_VERSIONS, extract_fixture

import trapline
from trapline_schema.errors import TraplineError
from trapline_train.storage.zip_edits import DIGEST_RECORD, find_edited_entries


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    return {
        version: extract_fixture(version, tmp_path_factory.mktemp("stored"))
        for version in FORMAT_VERSIONS
    }


@pytest.fixture(scope="module")
def current_zip(cli, stored):
    cli("pack", stored[2] / "default", "--out", path := stored[2] / "current.zip")
    return path


@pytest.fixture(params=[*FORMAT_VERSIONS, "current"])
def entries(request, stored, current_zip):
    is_current = request.param == "current"
    return read_entries(current_zip if is_current else stored[request.param] / "default.zip")


def read_entries(path):
    with zipfile.ZipFile(path) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


@pytest.mark.parametrize("command", ["submit", "predict"])
def test_edited_code_is_refused_by_name(cli, stored, entries, command, tmp_path):
    entries["main.py"] += b"postprocess()\n"
    entries["postprocessing.py"] = b""
    del entries["trapline/layers.py"]
    arguments = (zip_of(tmp_path / "a.zip", entries), stored[2] / "holdout/data")
    message = cli(command, *arguments, "--out", tmp_path / "out", fails=True).stderr
    assert "after packing: 'main.py', 'postprocessing.py', 'trapline/layers.py'. " in message
    assert "`trapline smoke`" in message and not (tmp_path / "out").exists()


def test_python_api_refuses_edited_code(stored, current_zip, tmp_path):
    archive = zip_of(tmp_path / "a.zip", read_entries(current_zip) | {"main.py": ""})
    with pytest.raises(TraplineError, match=r"edited after packing: 'main\.py'"):
        trapline.predict(archive, stored[2] / "data")


def test_rezipping_is_not_an_edit(entries, tmp_path):
    entries["main.py"] = entries["main.py"].replace(b"\n", b"\r\n")
    artifacts = ("trapline/", "__MACOSX/._main.py", "trapline/__pycache__/a.pyc", ".DS_Store")
    assert not find_edited_entries(
        zip_of(tmp_path / "a.zip", entries | dict.fromkeys(artifacts, ""))
    )


def test_unedited_zip_of_another_version_is_accepted(cli, stored, current_zip, tmp_path):
    entries = read_entries(current_zip) | {"main.py": b"pass\n", "README.txt": b"Notes"}
    record = json.loads(entries[DIGEST_RECORD])
    record["files"]["main.py"] = sha256(entries["main.py"]).hexdigest()
    archive = zip_of(tmp_path / "a.zip", entries | {DIGEST_RECORD: json.dumps(record)})
    arguments = (archive, stored[2] / "holdout/data", "--out", tmp_path / "a.csv")
    assert "Wrote 30 rows" in cli("submit", *arguments).stdout


@pytest.mark.parametrize("edited_entry", ["main.py", "README.txt"])
def test_pack_does_not_replace_an_edited_zip(cli, stored, entries, edited_entry, tmp_path):
    archive = zip_of(tmp_path / "a.zip", entries | {edited_entry: "# mine"})
    message = cli("pack", stored[2] / "default", "--out", archive, fails=True).stderr
    assert "is not an unedited zip" in message and read_entries(archive)[edited_entry] == b"# mine"


def test_edited_model_takes_effect_in_submit_and_is_not_replaced(
    cli, stored, current_zip, tmp_path
):
    entries = read_entries(current_zip)
    manifest = json.loads(entries["model/manifest.json"])
    manifest["members"][0]["mirror_weight"] = 1.0
    archive = zip_of(tmp_path / "a.zip", entries | {"model/manifest.json": json.dumps(manifest)})
    content, data = archive.read_bytes(), stored[2] / "holdout/data"
    message = cli("pack", stored[2] / "default", "--out", archive, fails=True).stderr
    assert "is not an unedited zip" in message and archive.read_bytes() == content
    cli("submit", archive, data, "--out", tmp_path / "edited.csv")
    cli("submit", current_zip, data, "--out", tmp_path / "original.csv")
    assert (tmp_path / "edited.csv").read_text() != (tmp_path / "original.csv").read_text()


@pytest.mark.parametrize("suffix", ["/libLiteRt.so", "/flatbuffers/table.py"])
def test_edited_engine_is_refused_by_name(cli, stored, current_zip, suffix, tmp_path):
    entries = read_entries(current_zip)
    (name,) = (name for name in entries if name.endswith(suffix))
    archive = zip_of(tmp_path / "a.zip", entries | {name: entries[name] + b"\n"})
    arguments = (archive, stored[2] / "holdout/data", "--out", tmp_path / "a.csv")
    assert f"edited after packing: {name!r}" in cli("submit", *arguments, fails=True).stderr
    message = cli("pack", stored[2] / "default", "--out", archive, fails=True).stderr
    assert "is not an unedited zip" in message


def test_smoke_explains_the_engine_of_a_format_2_zip(cli, stored, tmp_path):
    entries = read_entries(stored[2] / "default.zip")
    entries["engine/linux-x86_64-python3.11/ai_edge_litert/__init__.py"] = b""
    archive = zip_of(tmp_path / "a.zip", entries)
    options = ("--engine=process", "--full-size=data", "--out", tmp_path / "out")
    report = cli("smoke", archive, "--data", stored[2] / "holdout/data", *options).stdout
    assert report.startswith("Passed, but read the warnings: 30 valid rows")
    assert "earlier release, for linux-x86_64-python3.11 only" in report
    assert "was not tested" in report and "--python" not in report
