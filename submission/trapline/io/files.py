"""Writing files so that a crash never leaves half of one under its final name."""

import json
import os
import re
import unicodedata
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from trapline_schema.errors import TraplineError, name_some

DRAFT_PREFIX = ".draft-"


@contextmanager
def atomic_path(path: Path) -> Iterator[Path]:
    """Yield a hidden path with the same suffix, and rename it to `path` once it is on disk."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f"{DRAFT_PREFIX}{uuid.uuid4().hex[:8]}-{path.name}")
    try:
        yield draft
        with draft.open("rb+") as written:
            os.fsync(written.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def write_json(path: Path, value: object) -> None:
    with atomic_path(path) as draft:
        draft.write_text(json.dumps(value, indent=1) + "\n", encoding="utf-8")


def parse_versioned(text: bytes, source: object, version: int) -> dict[str, Any]:
    """Parse a JSON object that trapline wrote, refusing a format that it does not know."""
    try:
        stored = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise TraplineError(f"{source} is not valid JSON: {error}") from None
    found = stored.get("format_version") if isinstance(stored, dict) else None
    if found not in range(1, version + 1):
        raise TraplineError(
            f"{source} has format version {found}, and this trapline reads up to version "
            f"{version}. If a newer trapline wrote it, upgrade."
        )
    return dict(stored)


def find_json_file(directories: Iterable[Path], pattern: str, description: str) -> Path | None:
    """The JSON file whose name starts with a match of `pattern`, in the first directory with one.

    Raises TraplineError if that directory has several. `description` names them, in the plural.
    """
    for directory in directories:
        paths = [path for path in sorted(directory.glob("*.json")) if re.match(pattern, path.name)]
        if len(paths) > 1:
            names = name_some(path.name for path in paths)
            raise TraplineError(f"{directory} holds several {description}: {names}.")
        if paths:
            return paths[0]
    return None


def locate(path: str | Path) -> Path:
    """Find a file whose table, made on another system, differs in suffix case or in accents."""
    named = Path(path)
    if named.exists():
        return named
    spellings = (
        Path(unicodedata.normalize(form, str(named).removesuffix(named.suffix) + suffix))
        for form in ("NFC", "NFD")
        for suffix in (named.suffix, named.suffix.lower(), named.suffix.upper())
    )
    return next(filter(Path.exists, spellings), named)
