"""Run a trapline zip on a competition's data, with only the standard library and no internet."""

import os
import re
import shutil
import subprocess
import sys
import tempfile
import zipfile
from collections.abc import Callable, Iterator
from itertools import islice
from pathlib import Path

MANIFEST = "model/manifest.json"
TEMPLATES = ("sample_submission.csv", "submission_format.csv")
MAX_SEARCH_DEPTH = 7
# A directory with more entries than this holds images, and is slow to list.
MAX_ENTRY_COUNT = 200


def is_model(path: Path) -> bool:
    """Kaggle unpacks an uploaded zip, but leaves one that another notebook wrote."""
    if path.suffix == ".zip" and zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as archive:
            return {"main.py", MANIFEST} <= set(archive.namelist())
    return (path / "main.py").is_file() and (path / MANIFEST).is_file()


def list_entries(directory: Path) -> list[Path]:
    """Return nothing for a file, or for a directory with over MAX_ENTRY_COUNT entries."""
    if not directory.is_dir():
        return []
    with os.scandir(directory) as entries:
        paths = [Path(entry) for entry in islice(entries, MAX_ENTRY_COUNT + 1)]
    return sorted(paths) if len(paths) <= MAX_ENTRY_COUNT else []


def is_competition_data(path: Path) -> bool:
    return any((path / name).is_file() for name in TEMPLATES) or any(
        re.fullmatch(r"(?i).*sample[\W_]*submission.*\.csv", entry.name)
        for entry in list_entries(path)
    )


def find_paths(path: Path, predicate: Callable[[Path], bool], depth: int = 0) -> Iterator[Path]:
    if predicate(path):
        yield path
    elif depth < MAX_SEARCH_DEPTH and not is_competition_data(path):
        for entry in list_entries(path):
            yield from find_paths(entry, predicate, depth + 1)


def select_path(
    parameter: str, value: str | None, root: Path, predicate: Callable[[Path], bool], expected: str
) -> Path:
    """Return the only path that satisfies `predicate`, at or under `value` or else `root`."""
    start = root / (value or "")
    matches = list(find_paths(start, predicate))
    if not matches:
        raise RuntimeError(f"{start} has no {expected}. Attach it with Add Input.")
    if len(matches) > 1:
        raise RuntimeError(f"Set {parameter} to one of {[str(path) for path in matches]}.")
    return matches[0]


def run_submission(input_directory: str, output: str, model: str | None, data: str | None) -> None:
    root, output_path = Path(input_directory), Path(output)
    output_path.unlink(missing_ok=True)  # A failed run must not hand in an earlier CSV.
    model_path = select_path("model", model, root, is_model, "zip that trapline packed")
    data_path = select_path("data", data, root, is_competition_data, " or ".join(TEMPLATES))
    print(f"Running {model_path} on {data_path}", flush=True)
    with tempfile.TemporaryDirectory() as temporary_directory:
        # A copy, as the input is read-only, and its mount may forbid loading a library.
        unpacked = Path(temporary_directory)
        if model_path.is_dir():
            for source in filter(Path.is_file, model_path.rglob("*")):
                target = unpacked / source.relative_to(model_path)
                target.parent.mkdir(parents=True, exist_ok=True)
                shutil.copyfile(source, target)
        else:
            shutil.unpack_archive(model_path, unpacked)
        (unpacked / "data").symlink_to(data_path.resolve())
        with subprocess.Popen(
            [sys.executable, "main.py"],
            cwd=unpacked,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            encoding="utf-8",
            errors="replace",
        ) as process:
            for line in process.stdout or ():
                print(line, end="", flush=True)
        if process.returncode:
            raise RuntimeError(f"main.py exited with code {process.returncode}; its log is above.")
        shutil.copyfile(unpacked / "submission.csv", output_path)
    print(f"Wrote {output_path}")
