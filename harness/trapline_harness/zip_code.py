"""The code that goes into every submission zip."""

from importlib.resources import files
from pathlib import Path

from trapline_harness.root_files import root_file


def zip_code() -> dict[str, Path]:
    """Each entry's name, and the file of this installation that it is a copy of."""
    entries = {"main.py": root_file("submission/main.py")}
    for package in ("trapline", "trapline_schema"):
        root = Path(str(files(package)))
        entries |= {path.relative_to(root.parent).as_posix(): path for path in root.rglob("*.py")}
    return entries
