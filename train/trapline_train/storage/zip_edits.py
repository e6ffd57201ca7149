"""Detecting edits to a zip after packing, from the digests that it records."""

import hashlib
import json
import re
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import IO

from trapline.io.files import parse_versioned, write_json
from trapline.models.model import FOLDER_IN_ZIP
from trapline_schema.errors import TraplineError, name_some
from trapline_schema.platforms import LIBRARY_DIRECTORY
from trapline_train.storage.archives import open_archive

DIGEST_RECORD, FORMAT_VERSION = f"{FOLDER_IN_ZIP}/digests.json", 1
# The digests of the code of the two releases whose zips have no DIGEST_RECORD.
_RELEASED_CODE = Path(__file__).with_name("released_code.json")
# Directories, and what archivers and Python add on their own.
_IGNORED_ENTRY = re.compile(r"^__MACOSX/|(^|/)(__pycache__/|\.DS_Store$)|/$")
_MODEL_PREFIX, _LIBRARY_PREFIX = f"{FOLDER_IN_ZIP}/", f"{LIBRARY_DIRECTORY}/"
_CHUNK_SIZE = 2**20


def write_digest_record(path: Path, files_by_entry: Mapping[str, Path]) -> None:
    digests = {}
    for name, source in sorted(files_by_entry.items()):
        with source.open("rb") as file:
            digests[name] = _hash_entry(name, file)
    write_json(path, {"format_version": FORMAT_VERSION, "files": digests})


def find_edited_entries(archive: Path, skipped_prefixes: tuple[str, ...] = ()) -> list[str]:
    """Return the entries that were changed, added or removed.

    In a zip with no DIGEST_RECORD, only those outside model/ and engine/ can be checked.
    """
    with open_archive(archive) as opened:
        if DIGEST_RECORD not in opened.namelist():
            skipped_prefixes += (_MODEL_PREFIX, _LIBRARY_PREFIX)

        def is_checked(name: str) -> bool:
            is_skipped = name == DIGEST_RECORD or name.startswith(skipped_prefixes)
            return not (is_skipped or _IGNORED_ENTRY.search(name))

        actual = {}
        for name in filter(is_checked, opened.namelist()):
            with opened.open(name) as file:
                actual[name] = _hash_entry(name, file)
        differences = (
            sorted(
                name
                for name in filter(is_checked, {*expected, *actual})
                if expected.get(name) != actual.get(name)
            )
            for expected in _read_expected_digests(opened, archive)
        )
        return min(differences, key=len)


def require_unedited_code(archive: Path) -> None:
    """Raise TraplineError for an edit that has no effect where only the zip's model is loaded."""
    entries = find_edited_entries(archive, skipped_prefixes=(_MODEL_PREFIX,))
    if edited := [n for n in entries if n.endswith(".py") or n.startswith(_LIBRARY_PREFIX)]:
        raise TraplineError(
            f"{archive} was edited after packing: {name_some(edited)}. This command runs the "
            "installed trapline on the zip's model, so the edit would have no effect. Run the "
            "zip's own code with `trapline smoke`, or pass the run or an unedited zip."
        )


def _read_expected_digests(opened: zipfile.ZipFile, archive: Path) -> list[dict[str, str]]:
    """Return the zip's own record or, if it has none, that of each release that wrote none."""
    if DIGEST_RECORD not in opened.namelist():
        return list(json.loads(_RELEASED_CODE.read_bytes()).values())
    record = parse_versioned(opened.read(DIGEST_RECORD), archive / DIGEST_RECORD, FORMAT_VERSION)
    return [record.get("files", {})]


def _hash_entry(name: str, file: IO[bytes]) -> str:
    """Line endings of source files are normalized: a checkout on Windows may have CRLF."""
    if name.endswith(".py"):
        return hashlib.sha256(file.read().replace(b"\r\n", b"\n")).hexdigest()
    digest = hashlib.sha256()
    while chunk := file.read(_CHUNK_SIZE):
        digest.update(chunk)
    return digest.hexdigest()
