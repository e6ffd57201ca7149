"""Unpacking a zip that anyone may have made."""

import re
import stat
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from trapline_schema.errors import TraplineError, name_some

MAX_UNPACKED_BYTES = 20_000_000_000
MAX_ENTRIES = 200_000
MAX_DEPTH = 50


@contextmanager
def open_archive(path: Path) -> Iterator[zipfile.ZipFile]:
    """Open a zip whose entries all stay inside their folder and within the limits.

    `zipfile` never reads past an entry's stated size, so the stated sizes can be trusted.
    """
    try:
        with zipfile.ZipFile(path) as archive:
            _check_entries(path, archive.infolist())
            yield archive
    except (zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError) as error:
        raise TraplineError(f"{path} is not a readable zip file: {error}.") from None


def _check_entries(path: Path, entries: list[zipfile.ZipInfo]) -> None:
    size = sum(entry.file_size for entry in entries)
    if size > MAX_UNPACKED_BYTES or len(entries) > MAX_ENTRIES:
        raise TraplineError(
            f"{path} unpacks to {size:,} bytes in {len(entries):,} entries, past the limit of "
            f"{MAX_UNPACKED_BYTES:,} bytes and {MAX_ENTRIES:,} entries."
        )
    leaving = re.compile(r"^[/\\]|^[A-Za-z]:|(^|[/\\])\.\.([/\\]|$)")
    faults = {
        "entry paths that leave the folder": lambda entry: leaving.search(entry.filename),
        "symbolic links, which may leave the folder": lambda entry: stat.S_ISLNK(
            entry.external_attr >> 16
        ),
        f"folders nested past the limit of {MAX_DEPTH}": lambda entry: (
            entry.filename.count("/") > MAX_DEPTH
        ),
        "entries that need a password": lambda entry: entry.flag_bits & 1,
    }
    for fault, applies in faults.items():
        if offenders := [entry.filename for entry in filter(applies, entries)]:
            raise TraplineError(f"{path} has {fault}: {name_some(offenders)}.")
