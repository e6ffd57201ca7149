"""Enforcing a competition's limit on the size of the zip."""

import zipfile
from collections import Counter
from pathlib import Path

from trapline_schema.errors import TraplineError

_LISTED_PART_COUNT = 5


def format_size(byte_count: float) -> str:
    return f"{byte_count / 1e6:,.1f} MB" if byte_count >= 1e5 else f"{byte_count:,.0f} bytes"


def check_zip_size(archive: Path, max_size: int | None) -> None:
    """Raise TraplineError, listing the largest parts, if `archive` exceeds `max_size` bytes."""
    size = archive.stat().st_size
    if max_size is None or size <= max_size:
        return
    part_sizes: Counter[str] = Counter()
    with zipfile.ZipFile(archive) as opened:
        for entry in opened.infolist():
            is_module = entry.filename.endswith(".py") and "/" in entry.filename
            part = entry.filename.partition("/")[0] + "/" if is_module else entry.filename
            part_sizes[part] += entry.compress_size
    largest = part_sizes.most_common(_LISTED_PART_COUNT)
    raise TraplineError(
        f"Too large: the zip is {format_size(size)} ({size:,} bytes), and --max-size is "
        f"{max_size:,} bytes. Its largest parts: "
        + ", ".join(f"{part} ({format_size(part_size)})" for part, part_size in largest)
        + "."
    )
