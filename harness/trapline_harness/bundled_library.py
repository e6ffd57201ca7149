"""The LiteRT library and its licence, which every zip bundles for the server's processor."""

import importlib.metadata
import posixpath
import subprocess
import sys
import zipfile
from pathlib import Path

from trapline.models.litert import PACKAGE, VERSION
from trapline.system.console import log
from trapline_schema.errors import TraplineError
from trapline_schema.platforms import (
    LINUX_LIBRARY,
    MODULE_DIRECTORY,
    PROCESSORS,
    get_library_entry,
    get_processor,
)
from trapline_train.storage.cache import cache_folder
from trapline_train.storage.checksums import is_vouched_for, write_checksums
from trapline_train.storage.locks import locked
from trapline_train.storage.scratch import scratch_folder

_WHEEL_MEMBERS = {
    LINUX_LIBRARY: f"{PACKAGE}/{LINUX_LIBRARY}",
    "LICENSE": f"{PACKAGE}-{VERSION}.dist-info/licenses/LICENSE",
}
_SCHEMA_MODULE = f"{PACKAGE}/schema_py_generated.py"
_PINS = Path(__file__).with_name("engine-wheels.txt")
_PINNED_WHEEL_PYTHON = "3.14"


def get_library_files(processor: str) -> dict[str, Path]:
    """Map zip entry names to files: the installed wheel's if they match, else downloaded ones."""
    installed = importlib.metadata.distribution(PACKAGE)
    if (sys.platform, get_processor(), installed.version) == ("linux", processor, VERSION):
        files = {name: Path(str(installed.locate_file(m))) for name, m in _WHEEL_MEMBERS.items()}
    else:
        files = _get_cached_files(processor)
    directory = posixpath.dirname(get_library_entry(processor))
    return {f"{directory}/{name}": path for name, path in files.items()} | _get_schema_modules()


def _get_schema_modules() -> dict[str, Path]:
    """Map zip entry names to the generated .tflite schema and the FlatBuffers runtime it needs."""
    schema = importlib.metadata.distribution(PACKAGE).locate_file(_SCHEMA_MODULE)
    files: dict[str, object] = {_SCHEMA_MODULE: schema}
    for file in importlib.metadata.files("flatbuffers") or ():
        if file.suffix == ".py" or file.name.startswith("LICENSE"):
            files[f"flatbuffers/{file.name}"] = file.locate()
    return {f"{MODULE_DIRECTORY}/{name}": Path(str(path)) for name, path in files.items()}


def find_bundled_processor(unpacked_zip: Path) -> str | None:
    """Return the processor that a zip was packed for, or None if it bundles no such library."""
    return next((p for p in PROCESSORS if (unpacked_zip / get_library_entry(p)).is_file()), None)


def _get_cached_files(processor: str) -> dict[str, Path]:
    directory = cache_folder("engines", processor, _PINS.read_text(encoding="utf-8"))
    files = {name: directory / name for name in _WHEEL_MEMBERS}
    with locked(directory):
        if not all(map(is_vouched_for, files.values())):
            with (
                scratch_folder("trapline-wheel-") as download_directory,
                zipfile.ZipFile(_download_wheel(processor, download_directory)) as wheel,
            ):
                for name, member in _WHEEL_MEMBERS.items():
                    files[name].write_bytes(wheel.read(member))
            write_checksums(directory, files.values())
    return files


def _download_wheel(processor: str, directory: Path) -> Path:
    """Download with pip, which has the user's index and proxy settings and checks the hash."""
    log.info("Downloading LiteRT for Linux on %s.", processor)
    command = [sys.executable, "-m", "pip", "download", "--disable-pip-version-check"]
    command += ["--no-deps", "--only-binary=:all:", f"--requirement={_PINS}", f"--dest={directory}"]
    command += [f"--python-version={_PINNED_WHEEL_PYTHON}"]
    command += [f"--platform=manylinux_2_27_{processor}"]
    result = subprocess.run(command, capture_output=True, text=True, errors="replace")
    if result.returncode:
        raise TraplineError(
            f"The zip needs LiteRT {VERSION} for Linux on {processor}, and pip cannot download "
            f"it:\n{result.stderr.strip()[-1000:]}"
        )
    return next(directory.glob("*.whl"))
