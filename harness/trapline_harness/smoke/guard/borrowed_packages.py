"""Loaded into a bare virtual environment, to let it import chosen packages of another one.

Links would do the same, but on Windows they need a privilege.
"""

import json
import pkgutil
import sys
from importlib.machinery import ModuleSpec
from pathlib import Path
from types import ModuleType

_FOLDER = Path(__file__).with_name("borrowed")
_HOMES = json.loads((_FOLDER / "homes.json").read_bytes())


class BorrowedFinder:
    """Answers for one entry of `sys.path`, as if the packages were in that folder."""

    def __init__(self, entry: str) -> None:
        if entry != str(_FOLDER):
            raise ImportError(entry)

    def find_spec(self, name: str, target: ModuleType | None = None) -> ModuleSpec | None:
        home = pkgutil.get_importer(_HOMES[name]) if name in _HOMES else None
        return home.find_spec(name, target) if home else None


sys.path_hooks.insert(0, BorrowedFinder)
sys.path.append(str(_FOLDER))
