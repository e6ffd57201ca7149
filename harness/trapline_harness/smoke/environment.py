"""A Python that has the runtime image's packages and no others, made without installing any."""

import importlib.metadata
import json
import shutil
import sys
import sysconfig
import venv
from collections.abc import Iterable
from pathlib import Path

from packaging.requirements import Requirement

SEVEN_PACKAGES = ("click", "keras", "numpy", "pandas", "pillow", "scikit-learn", "tensorflow")
_BORROWER = Path(__file__).with_name("guard") / "borrowed_packages.py"


def bare_python(folder: Path, extra_packages: tuple[str, ...] = ()) -> Path:
    """Make a virtual environment in `folder`, and return its interpreter."""
    builder = venv.EnvBuilder(symlinks=sys.platform != "win32")
    builder.create(folder)
    site = Path(sysconfig.get_path("purelib", "venv", {"base": str(folder)}))
    borrowed, homes = site / "borrowed", {}
    names = _with_dependencies(SEVEN_PACKAGES + extra_packages)
    for distribution in map(importlib.metadata.distribution, names):
        home = Path(str(distribution.locate_file("")))
        for top in {file.parts[0] for file in distribution.files or ()} - {"..", "__pycache__"}:
            if top.endswith(".dist-info"):
                shutil.copytree(home / top, borrowed / top, dirs_exist_ok=True)
            else:
                homes[top.partition(".")[0]] = str(home)
    (borrowed / "homes.json").write_text(json.dumps(homes), encoding="utf-8")
    shutil.copyfile(_BORROWER, site / _BORROWER.name)
    (site / "borrowed.pth").write_text(f"import {_BORROWER.stem}\n", encoding="utf-8")
    return Path(builder.ensure_directories(folder).env_exe)


def _with_dependencies(names: Iterable[str]) -> set[str]:
    found, waiting = set(), list(names)
    while waiting:
        if (name := waiting.pop()) not in found:
            found.add(name)
            for needed in map(Requirement, importlib.metadata.requires(name) or ()):
                if needed.marker is None or needed.marker.evaluate({"extra": ""}):
                    waiting.append(needed.name)
    return found
