"""`make install` with mock uv and Python executables, and the pinned requirements files."""

import re
import shutil
import subprocess
import tomllib

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from tests.helpers import ROOT

PYPROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())
REQUIREMENTS_BY_FILE = {
    "requirements.txt": PYPROJECT["dependency-groups"]["image"],
    "requirements-trapline.txt": PYPROJECT["project"]["dependencies"],
    "requirements-dev.txt": [
        *PYPROJECT["project"]["dependencies"],
        *PYPROJECT["project"]["optional-dependencies"]["ray"],
        *PYPROJECT["dependency-groups"]["dev"],
    ],
}
MOCK_UV = """
if [ "$1" = venv ]; then
    rm -rf .venv && mkdir -p .venv/bin && touch .venv/pyvenv.cfg
    printf '#!/bin/sh\\necho Python 3.14.8\\n' >.venv/bin/python && chmod +x .venv/bin/python
fi
"""


def write_script(path, source):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!/bin/sh\n{source}\n")
    path.chmod(0o755)


@pytest.fixture
def checkout(tmp_path):
    """The files that `make install` reads. Its bin/ has shell utilities, but no uv or Python."""
    directory = tmp_path / "my checkout"
    (directory / "bin").mkdir(parents=True)
    for name in ("Makefile", ".python-version", "pyproject.toml", *REQUIREMENTS_BY_FILE):
        shutil.copy(ROOT / name, directory)
    for name in ("make", "cat", "chmod", "cp", "echo", "grep", "mkdir", "rm", "touch"):
        (directory / "bin" / name).symlink_to(shutil.which(name))
    return directory


def run_install(checkout, expected_exit_code=0):
    environment = {"PATH": f"{checkout / '.venv/bin'}:{checkout / 'bin'}"}
    result = subprocess.run(
        ["make", "install"], cwd=checkout, env=environment, capture_output=True, text=True
    )
    assert result.returncode == expected_exit_code, result.stderr
    return result.stdout + result.stderr


def test_uv_on_path_installs_once_and_needs_no_python(checkout):
    write_script(checkout / "bin/uv", MOCK_UV)
    output = run_install(checkout)
    assert 'uv venv --quiet --python "3.14"' in output
    assert "-r requirements-trapline.txt -e ." in output
    assert "Nothing to be done" in run_install(checkout)


@pytest.mark.parametrize("python_script", ["echo Python 3.11.2", "echo Python 3.15.1", "exit 127"])
def test_environment_of_another_python_is_replaced(checkout, python_script):
    write_script(checkout / "bin/uv", MOCK_UV)
    run_install(checkout)
    write_script(checkout / ".venv/bin/python", python_script)
    assert "-r requirements-trapline.txt" in run_install(checkout)
    assert "3.14" in (checkout / ".venv/bin/python").read_text()


def test_uv_is_bootstrapped_if_only_the_replaced_environment_has_it(checkout):
    write_script(checkout / ".venv/bin/uv", MOCK_UV)
    write_script(checkout / "uv", MOCK_UV)
    # Like a pyenv shim, this fails beside a .python-version that is not installed.
    mock_python = f"""
        test -e .python-version && exit 1
        test "$3" = install || exit 0
        mkdir -p "{checkout}/.uv/bin" && cp "{checkout}/uv" "{checkout}/.uv/bin/uv"
    """
    write_script(checkout / "bin/python3", mock_python)
    assert ".uv/bin/uv pip install" in run_install(checkout)
    assert (checkout / ".venv/installed").exists()


def test_python_without_pip_or_ensurepip_gives_instructions(checkout):
    write_script(checkout / "bin/python3", "exit 1")
    assert "apt install python3-venv" in run_install(checkout, expected_exit_code=2)


def read_pins(file_name):
    lines = [line for line in (ROOT / file_name).read_text().splitlines() if line[0] != "#"]
    matches = [re.fullmatch(r"([\w.-]+)==([\w.]+)( ; [^/]+)?", line) for line in lines]
    assert all(matches), f"{file_name} must hold only NAME==VERSION lines, with no URL or option"
    return {match[1]: match[2] for match in matches}


@pytest.mark.parametrize("file_name", REQUIREMENTS_BY_FILE)
def test_pins_satisfy_pyproject_and_agree_with_each_other(file_name):
    pins = read_pins(file_name)
    assert pins.items() <= read_pins("requirements-dev.txt").items()
    for requirement in map(Requirement, REQUIREMENTS_BY_FILE[file_name]):
        version = pins.get(canonicalize_name(requirement.name))
        assert version and version in requirement.specifier, (
            f"{requirement}: run `make requirements`"
        )
