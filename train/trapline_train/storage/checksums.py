"""Noticing that a stored network is damaged, which would otherwise load and answer wrongly."""

import hashlib
import zipfile
from collections.abc import Iterable
from functools import lru_cache
from pathlib import Path

from trapline.io.files import parse_versioned, write_json
from trapline.system.hardware import cpu_count
from trapline.system.threads import in_threads
from trapline_schema.errors import TraplineError, name_some

CHECKSUMS, FORMAT_VERSION = "checksums.json", 1


def write_checksums(folder: Path, files: Iterable[Path]) -> None:
    digests = {path.name: file_digest(path) for path in files}
    write_json(folder / CHECKSUMS, {"format_version": FORMAT_VERSION, "files": digests})


def is_vouched_for(path: Path) -> bool:
    """Whether the file is there, and has the checksum that is recorded for it."""
    return path.exists() and _recorded(path.parent).get(path.name) == file_digest(path)


def damaged_files(files: Iterable[Path]) -> list[Path]:
    """Find the files that fail their recorded checksum or, with none, their zip format's."""
    present = list(filter(Path.exists, files))
    verdicts = in_threads(_is_intact, present, cpu_count())
    return [path for path, is_intact in zip(present, verdicts, strict=True) if not is_intact]


def require_intact(files: Iterable[Path]) -> None:
    if damaged := damaged_files(files):
        raise TraplineError(
            f"{name_some(damaged)} cannot be loaded safely: it is damaged, or has changed since "
            "it was written. Restore it from a copy, or train into a new folder."
        )


def _recorded(folder: Path) -> dict[str, str]:
    if not (path := folder / CHECKSUMS).exists():
        return {}
    return dict(parse_versioned(path.read_bytes(), path, FORMAT_VERSION)["files"])


def _is_intact(path: Path) -> bool:
    if expected := _recorded(path.parent).get(path.name):
        return file_digest(path) == expected
    if path.suffix not in (".keras", ".npz"):
        return True
    try:
        with zipfile.ZipFile(path) as archive:
            return archive.testzip() is None
    except zipfile.BadZipFile:
        return False


def file_digest(path: Path) -> str:
    stat = path.stat()
    return _digest(path, stat.st_ino, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns)


@lru_cache(maxsize=100)
def _digest(path: Path, *_version: int) -> str:
    """Hash a file once for each version of it: networks are large, and are asked about often."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:16]
