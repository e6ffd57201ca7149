"""The kinds of output that the commands write, and how an earlier output of each is recognized.

Outputs are recognized by their content, so those of earlier releases are too. Imports that load
NumPy are inside the functions, because `trapline --help` imports this module.
"""

import csv
import re
from collections.abc import Callable
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from trapline_schema.errors import TraplineError

_SAMPLED_CHARACTER_COUNT, _SAMPLED_ROW_COUNT = 100_000, 50
SUBMISSION_FLOAT_FORMAT = "%.7g"


@dataclass(frozen=True)
class OutputKind:
    """`matches` says whether an existing, non-empty path may be written again as this kind.

    In a directory that has the `marker` file, no other output may take one of `reserved_names`:
    glob patterns for the entries that trapline reads or writes there.
    """

    description: str
    matches: Callable[[Path], bool]
    is_directory: bool = False
    contains_images: bool = False
    marker: str | None = None
    reserved_names: tuple[str, ...] = ()


def _define_directory(
    description: str, marker: str, reserved_names: str, contains_images: bool = False
) -> OutputKind:
    return OutputKind(
        description,
        lambda path: _is_trapline_json(path / marker),
        is_directory=True,
        contains_images=contains_images,
        marker=marker,
        reserved_names=(marker, *reserved_names.split()),
    )


def _is_trapline_json(path: Path) -> bool:
    return path.is_file() and '"format_version"' in _read_start(path)


def _read_start(path: Path) -> str:
    with path.open(encoding="utf-8", errors="replace", newline="") as file:
        return file.read(_SAMPLED_CHARACTER_COUNT)


def _define_text_file(description: str, start_pattern: str) -> OutputKind:
    return OutputKind(description, lambda path: bool(re.match(start_pattern, _read_start(path))))


def _is_unedited_zip(path: Path) -> bool:
    from trapline_train.storage.stored_models import read_manifest
    from trapline_train.storage.zip_edits import find_edited_entries

    try:
        read_manifest(path)
        return not find_edited_entries(path)
    except TraplineError:
        return False


def _is_unedited_notebook(path: Path) -> bool:
    from trapline_harness.kaggle_notebook import is_unedited_notebook

    return is_unedited_notebook(path)


def record_submission(path: Path) -> None:
    """Record the digest of a CSV that `submit` wrote, so that a repeat may replace it."""
    _get_submission_record(path).mkdir(parents=True, exist_ok=True)


def _get_submission_record(path: Path) -> Path:
    from trapline_train.storage.cache import cache_folder
    from trapline_train.storage.checksums import file_digest

    return cache_folder("written-submissions", file_digest(path))


def _is_submission(path: Path) -> bool:
    """Templates and label tables have a submission's columns, so the header proves nothing."""
    return _get_submission_record(path).exists() or _has_submission_float_format(path)


def _has_submission_float_format(path: Path) -> bool:
    """Whether all columns but one hold floats exactly as `submit` formats them."""
    lines = _read_start(path).split("\n")[1:-1]
    try:
        columns = list(zip(*islice(csv.reader(lines), _SAMPLED_ROW_COUNT), strict=True))
    except (csv.Error, ValueError):
        return False
    formatted = [column for column in columns if all(map(_is_formatted_probability, column))]
    values = {float(cell) for column in formatted for cell in column}
    has_full_precision = any(float(f"{value:.6g}") != value for value in values)
    return len(formatted) == len(columns) - 1 and has_full_precision


def _is_formatted_probability(cell: str) -> bool:
    try:
        return 0 <= float(cell) <= 1 and SUBMISSION_FLOAT_FORMAT % float(cell) == cell
    except ValueError:
        return False


def _is_smoke_output(directory: Path) -> bool:
    """After a test that failed before it started, only the results that it moved aside remain."""
    return (directory / "log.txt").is_file() or any(directory.glob("earlier-*/log.txt"))


def _is_unmarked(directory: Path) -> bool:
    return not any(kind.matches(directory) for kind in MARKED_DIRECTORIES)


# The tables for spreadsheets start with a byte order mark.
PROBLEMS_CSV = _define_text_file("a CSV that `check` wrote", "\ufefffile_name,problem,detail\r?\n")
LOSSES_CSV = _define_text_file(
    "a CSV that `score --losses` wrote", "\ufeff[^,\n]*,loss,label,called,confidence\n"
)
SCORE_REPORT = _define_text_file(
    "a report that `score` wrote",
    r"<!doctype html>(?:.*\n){1,9}.*default-src 'none'; img-src data:.*\n<title>.* against ",
)
SUBMISSION_CSV = OutputKind("a CSV that `submit` wrote", _is_submission)
SUBMISSION_ZIP = OutputKind("an unedited zip that trapline packed", _is_unedited_zip)
NOTEBOOK = OutputKind("an unedited notebook that this release wrote", _is_unedited_notebook)

_MODEL_FILES = "manifest.json checksums.json *.npz *.keras *.tflite network.* finder.* names.*"
RUN = _define_directory(
    "a run",
    "run.json",
    f"{_MODEL_FILES} history.json validation.json report.html checkpoints unfinished",
)
SURVEY = _define_directory(
    "a survey",
    "survey.json",
    "decisions.sqlite* suggestions.parquet saved .written images.csv *.edited-* sequences.csv "
    "events.csv species.csv rates.csv effort.csv deployments.csv histories camtrapR camtrap-dp "
    "observations.csv classifications.json project.toml report.html",
)
CROSS_VALIDATION = _define_directory(
    "the output of `cv`", "cv.json", "predictions.csv report.html fold-*"
)
HOLDOUT = _define_directory(
    "a holdout", "holdout.json", "test_labels.csv id_map.csv priors.csv", contains_images=True
)
EXPORT = _define_directory("the output of `export`", "export.json", _MODEL_FILES)
MARKED_DIRECTORIES = (RUN, SURVEY, CROSS_VALIDATION, HOLDOUT, EXPORT)

SMOKE_OUTPUT = OutputKind(
    "the output of `smoke`",
    lambda path: _is_smoke_output(path) and _is_unmarked(path),
    is_directory=True,
    marker="manifest.json",
    reserved_names=("submission.csv", "rejected.csv", "log.txt", "manifest.json", "earlier-*"),
)
# These may be directories with other files. `sort` replaces no file, and `ensemble` and `demo`
# check each path that they write in theirs.
SORTED_IMAGES = OutputKind(
    "a directory for sorted images", _is_unmarked, is_directory=True, contains_images=True
)
PARENT_DIRECTORY = OutputKind("a directory for other outputs", _is_unmarked, is_directory=True)
SYNTHETIC_DATA = OutputKind(
    "the data set of `demo`",
    lambda path: (path / ".demo.json").exists() or (path / "SYNTHETIC.txt").exists(),
    is_directory=True,
    contains_images=True,
)
