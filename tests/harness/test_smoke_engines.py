"""Docker, and having no engine, against a mock `docker` that is the only program on PATH."""

import json
import os
import shutil
import sys
import zipfile
from pathlib import Path

import pytest
from tests.helpers import photo, zip_of

from trapline_harness.root_files import root_file
from trapline_harness.smoke import images, runners
from trapline_harness.zip_code import zip_code

CERTIFICATE = "-----BEGIN CERTIFICATE-----\nAAAA\n-----END CERTIFICATE-----\n"


@pytest.fixture(autouse=True)
def docker(tmp_path, monkeypatch):
    (folder := tmp_path / "docker").mkdir()
    mock = Path(__file__).with_name("mock_docker.py")
    (folder / "docker").write_text(f'#!/bin/sh\nexec "{sys.executable}" "{mock}" "$@"\n')
    (folder / "docker").chmod(0o755)
    monkeypatch.setenv("PATH", str(folder))
    monkeypatch.setenv("MOCK_DOCKER", str(folder))
    return folder


@pytest.fixture
def data(tmp_path):
    photo(tmp_path / "data/a.jpg")
    (tmp_path / "data/submission_format.csv").write_text("seq_id,fox\na,0.5\n")
    return tmp_path / "data"


def test_the_classic_builder_gets_a_proxys_certificates_but_not_its_key(
    cli, docker, tmp_path, monkeypatch
):
    (tmp_path / "ca.pem").write_text(f"-----BEGIN PRIVATE KEY-----\nBBBB\n{CERTIFICATE * 2}")
    monkeypatch.setenv("PIP_CERT", str(tmp_path / "ca.pem"))
    cli("image")
    assert (docker / "context/pip-ca.pem").read_text() == CERTIFICATE * 2


@pytest.mark.parametrize(("mode", "user"), [("rootless", "1000:1000"), ("rootful", "1234:56")])
def test_private_photos_are_read_without_being_root(
    cli, docker, data, tmp_path, monkeypatch, mode, user
):
    monkeypatch.delenv("PIP_CERT", raising=False)
    monkeypatch.setenv("MOCK_DOCKER_MODE", mode)
    monkeypatch.setattr(os, "getuid", lambda: 1234)
    monkeypatch.setattr(os, "getgid", lambda: 56)
    (data / "a.jpg").chmod(0o600)
    archive = zip_of(tmp_path / "a.zip", {"main.py": ""})
    options = ("--data", data, "--out", tmp_path / "out", "--full-size=data")
    assert "Passed" in cli("smoke", archive, *options).stdout
    arguments = json.loads((docker / "run.json").read_text())
    assert f"--user={user}" in arguments
    assert (f"--volume={data}:/inference/data:ro" in arguments) == (mode == "rootful")
    assert (data / "a.jpg").stat().st_mode & 0o777 == 0o600


def list_builds(docker):
    return list(map(json.loads, (docker / "builds").read_text().splitlines()))


@pytest.mark.parametrize("changed", ["Dockerfile", "requirements.txt", "base name", "base ID"])
def test_the_image_is_rebuilt_only_when_an_input_changes(docker, tmp_path, monkeypatch, changed):
    for name in ("Dockerfile", "requirements.txt"):
        shutil.copyfile(root_file(name), tmp_path / name)
    monkeypatch.setattr(images, "root_file", tmp_path.joinpath)
    (docker / "base-id").write_text("sha256:1")
    for _ in range(2):
        images.ensure_image("docker", gpu=False)
    assert len(list_builds(docker)) == 1
    if changed == "base name":
        monkeypatch.setenv("TRAPLINE_BASE_IMAGE", "another")
    elif changed == "base ID":
        (docker / "base-id").write_text("sha256:2")
    else:
        (tmp_path / changed).write_text((tmp_path / changed).read_text() + "# edited\n")
    for _ in range(2):
        images.ensure_image("docker", gpu=False)
    assert len(list_builds(docker)) == 2


def test_a_zip_for_another_processor_is_emulated_or_refused(cli, docker, data, tmp_path):
    archive = zip_of(tmp_path / "a.zip", {"main.py": "", "engine/linux-aarch64/libLiteRt.so": ""})
    command = ("smoke", archive, "--data", data, "--out", tmp_path / "out", "--full-size=data")
    assert "Warning: The container emulates aarch64" in cli(*command).stdout
    assert "--platform=linux/arm64" in list_builds(docker)[0]
    cli("image")
    for option in ("--engine=process", "--image=trapline-runtime:cpu"):
        error = cli(*command, option, fails=True).stderr
        assert "Wrong platform: the zip was packed with --processor aarch64" in error


def test_a_process_on_another_processor_uses_the_installed_library_and_warns(
    cli, data, tmp_path, monkeypatch
):
    monkeypatch.setattr(runners, "get_processor", lambda: "aarch64")
    code = (
        "import ai_edge_litert, shutil; shutil.copy('data/submission_format.csv', 'submission.csv')"
    )
    archive = zip_of(tmp_path / "a.zip", {"main.py": code, "engine/linux-x86_64/libLiteRt.so": ""})
    options = ("--data", data, "--out", tmp_path / "out", "--full-size=data", "--engine=process")
    output = cli("smoke", archive, *options).stdout
    assert output.startswith("Passed, but read the warnings") and "was not tested" in output


@pytest.mark.parametrize("engine", ["process", "auto"])
def test_gpu_is_refused_without_a_container(cli, data, tmp_path, monkeypatch, engine):
    monkeypatch.setenv("MOCK_DOCKER_MODE", "down")
    archive = zip_of(tmp_path / "a.zip", {"main.py": ""})
    options = ("--data", data, "--out", tmp_path / "out", "--engine", engine, "--gpu")
    assert "--gpu needs Docker or Podman" in cli("smoke", archive, *options, fails=True).stderr


@pytest.mark.parametrize("mode", ["down", "failing-build"])
@pytest.mark.parametrize(
    "name",
    [
        "main.py",
        "trapline/clock.py",
        "numpy.py",
        "trapline/__pycache__/clock.cpython-311.pyc",
        "model/__init__.py",
        "model/network.so",
        "model/saved/keras_metadata.json",
    ],
)
def test_other_peoples_code_never_runs_outside_a_container_unasked(
    cli, data, tmp_path, monkeypatch, mode, name
):
    monkeypatch.setenv("MOCK_DOCKER_MODE", mode)
    entries = {entry: path.read_bytes() for entry, path in zip_code().items()}
    entries[name] = entries.get(name, b"").swapcase()
    archive = zip_of(tmp_path / "a.zip", entries)
    error = cli("smoke", archive, "--data", data, "--out", tmp_path / "out", fails=True).stderr
    assert f"differs in '{name}'" in error and "--engine process" in error
    assert not (tmp_path / "out/log.txt").exists()


def test_our_own_zip_runs_without_an_engine_unless_an_entry_is_doubled(
    cli, head_zip, held, tmp_path, monkeypatch
):
    monkeypatch.setenv("MOCK_DOCKER_MODE", "down")
    options = ("--data", held / "data", "--out", tmp_path / "out", "--full-size=data")
    assert "Ran in a plain process" in cli("smoke", head_zip, *options).stdout
    (doubled := tmp_path / "doubled.zip").write_bytes(head_zip.read_bytes())
    with zipfile.ZipFile(doubled, "a") as archive:
        archive.writestr("./main.py", "")
    assert "differs in 'main.py'" in cli("smoke", doubled, *options, fails=True).stderr
