"""Telling whether an unpacked zip is safe to run outside a container."""

import re
from pathlib import Path

from trapline.models.model import FOLDER_IN_ZIP
from trapline_harness.bundled_library import find_bundled_processor, get_library_files
from trapline_harness.zip_code import zip_code

# Python imports none of these, and trapline loads them as data.
_MODEL_FILE = re.compile(rf"{FOLDER_IN_ZIP}/[\w.-]+\.(json|keras|npz|tflite)")


def foreign_entries(unpacked: Path) -> list[str]:
    """The files that are missing, extra or changed, against a zip that `pack` would write here."""
    found = {
        path.relative_to(unpacked).as_posix(): path
        for path in unpacked.rglob("*")
        if not path.is_dir()
    }
    own = zip_code()
    if processor := find_bundled_processor(unpacked):
        own |= get_library_files(processor)
    changed = {name for name in own if name in found and not _same_bytes(own[name], found[name])}
    extra = {name for name in found if name not in own and not _MODEL_FILE.fullmatch(name)}
    return sorted(changed | extra) + sorted(own.keys() - found.keys())


def _same_bytes(own: Path, other: Path) -> bool:
    return own.stat().st_size == other.stat().st_size and own.read_bytes() == other.read_bytes()
