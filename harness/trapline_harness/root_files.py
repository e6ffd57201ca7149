"""Finding the files that the commands need and that lie outside the packages."""

from importlib.resources import files
from pathlib import Path


def root_file(name: str) -> Path:
    """The file at this path from the repository's root, or a wheel's copy (see pyproject.toml)."""
    package = Path(str(files("trapline_harness")))
    copies = package / "from_root"
    return (copies if copies.is_dir() else package.parents[1]) / name
