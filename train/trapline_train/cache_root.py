"""The location of the user's cache."""

import os
from pathlib import Path


def get_cache_root() -> Path:
    default = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "trapline"
    return Path(os.environ.get("TRAPLINE_CACHE") or default).resolve()
