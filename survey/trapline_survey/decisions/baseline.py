"""The baseline: a copy of the last written images.csv, against which the user's is compared."""

import json
import shutil
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from trapline.arrays import Flags
from trapline.io.files import atomic_path
from trapline.system.console import log
from trapline_schema.errors import TraplineError, name_some
from trapline_survey.decisions.images_table import read_images
from trapline_survey.decisions.reformatting import restore_reformatted
from trapline_survey.decisions.revisions import RESULT_COLUMNS, SOURCE_COLUMNS, decode_revisions
from trapline_survey.edited_files import WRITTEN_DIRECTORY
from trapline_train.datasets.spreadsheets import is_true

_BASELINE = f"{WRITTEN_DIRECTORY}/last-table"
# Keys of the labels and counts that each image has had in any written table.
_HISTORY = f"{WRITTEN_DIRECTORY}/history.npy"
_PENDING = f"{WRITTEN_DIRECTORY}/pending"
_HISTORY_VALUES = ("labels", "count")
_ADVICE = {
    "camera": "A camera is named by its directory and --camera-level.",
    "station": "Set stations in deployments.csv.",
    "seq_id": "Sequences follow from --burst-gap.",
    "status": "To exclude a file, move it out of the cards' directory.",
    "duplicate_of": "Duplicates are files with the same contents and time.",
}
# Rows with the same `result_digest` may differ by this much in confidence.
_TOLERANCE = 0.011


class PendingState(NamedTuple):
    """Consecutive saves of one written table, which `source_key` identifies.

    `start_action` is the log's last before the first save was read. `table_digest` is of the last.
    """

    source_key: int
    start_action: int
    table_digest: str = ""


def read_pending_state(survey: Path) -> PendingState | None:
    if not (path := survey / _PENDING).exists():
        return None
    return PendingState(*json.loads(path.read_bytes()))


def write_pending_state(survey: Path, state: PendingState) -> None:
    (survey / WRITTEN_DIRECTORY).mkdir(exist_ok=True)
    with atomic_path(survey / _PENDING) as temporary_path:
        temporary_path.write_text(json.dumps(state), encoding="utf-8")


def start_pending_state(survey: Path, source_revisions: pd.Series, last_action: int) -> int:
    """Store and return `start_action`, which stays if the previous save had the same source."""
    hashes = pd.util.hash_pandas_object(source_revisions.drop_duplicates(), index=False)
    source_key, previous = int(hashes.to_numpy().sum()), read_pending_state(survey)
    start_action = last_action
    if previous and previous.source_key == source_key:
        start_action = previous.start_action
    write_pending_state(survey, PendingState(source_key, start_action))
    return start_action


def save_baseline(survey: Path, table_path: Path, revision_cells: pd.Series) -> None:
    written = decode_revisions(table_path, revision_cells)
    keys = [_build_history_keys(written["photo"], written[name]) for name in _HISTORY_VALUES]
    with atomic_path(survey / _HISTORY) as temporary_path, temporary_path.open("wb") as file:
        np.save(file, pd.unique(np.concatenate([_read_history(survey), *keys])))
    (survey / _PENDING).unlink(missing_ok=True)
    with atomic_path(survey / _BASELINE) as temporary_path:
        shutil.copyfile(table_path, temporary_path)


def read_baseline(survey: Path) -> pd.DataFrame | None:
    return read_images(survey / _BASELINE) if (survey / _BASELINE).exists() else None


def mark_previously_written(survey: Path, photo_hashes: pd.Series, values: pd.Series) -> Flags:
    """Mark the label hashes or counts in `values` that a written table has had for the image."""
    keys = pd.Series(_build_history_keys(photo_hashes, values))
    return np.asarray(keys.isin(_read_history(survey)))


def _read_history(survey: Path) -> np.ndarray:
    path = survey / _HISTORY
    return np.asarray(np.load(path)) if path.exists() else np.empty(0, np.int64)


def _build_history_keys(photo_hashes: pd.Series, values: pd.Series) -> np.ndarray:
    return np.asarray(
        photo_hashes.to_numpy(np.int64) << 32 | values.to_numpy(np.int64) & 0xFFFFFFFF
    )


def align_baseline(baseline: pd.DataFrame, cells: pd.DataFrame) -> pd.DataFrame:
    """Return the baseline's row for each row of `cells`; blank for a file that it lacks."""
    aligned = baseline.set_index("file_name", drop=False).reindex(cells["file_name"], fill_value="")
    return aligned.set_axis(cells.index)


def check_rows(path: Path, cells: pd.DataFrame, baseline: pd.DataFrame) -> None:
    """Raise TraplineError for an edited `file_name`, and warn of deleted rows."""
    pairs, known_pairs = (table["file_name"] + table["revision"] for table in (cells, baseline))
    is_moved = mark_members(cells["revision"], baseline["revision"])
    if (is_moved := is_moved & ~mark_members(pairs, known_pairs)).any():
        row = is_moved.idxmax()
        expected = baseline["file_name"][baseline["revision"].eq(cells["revision"][row])].iloc[0]
        raise TraplineError(
            f"{path}, row {row}: file_name cannot be edited. It is {cells['file_name'][row]!r}, "
            f"but the row's revision is that of {expected!r}. If only some columns were sorted, "
            "undo that. To rename a file, rename it on disk."
        )
    if len(
        missing := baseline["file_name"][~mark_members(baseline["file_name"], cells["file_name"])]
    ):
        log.warning(
            "%s lacks the rows of %s. Deleting a row changes nothing, and it is written again. %s",
            path,
            name_some(missing),
            _ADVICE["status"],
        )


def mark_members(texts: pd.Series, candidates: pd.Series) -> pd.Series:
    """As `Series.isin`, which converts text `candidates` one by one."""
    codes, _ = pd.concat([candidates, texts]).factorize()
    return pd.Series(codes[len(candidates) :] <= codes[: len(candidates)].max(), texts.index)


def check_read_only_columns(
    path: Path, cells: pd.DataFrame, written: pd.DataFrame, aligned: pd.DataFrame
) -> None:
    """Raise TraplineError for an edit to a source column, and warn of one to a result column."""
    latest = decode_revisions(path, aligned["revision"])
    is_known = ~latest["is_blank"] & written["photo"].eq(latest["photo"])
    is_same_source, is_same_result = (
        is_known & written[name].eq(latest[name]) for name in ("source_digest", "result_digest")
    )
    absent = cells.attrs["absent"]
    for name in (name for name in _ADVICE if name not in absent):
        if (is_edited := is_same_source & _mark_changes(name, cells, aligned)).any():
            row = is_edited.idxmax()
            raise TraplineError(
                f"{path}, row {row}: {name} cannot be edited. It was {aligned[name][row]!r}, and "
                f"is {cells[name][row]!r}. {_ADVICE[name]} Restore the cells, or delete the column."
            )
    for name in (name for name in RESULT_COLUMNS if name not in absent):
        if (is_edited := is_same_result & _mark_changes(name, cells, aligned)).any():
            log.warning(
                "%s: %s is computed, so its edits are not taken for %s. To decide on an image, "
                "edit label, count or checked.",
                path,
                name,
                name_some(cells["file_name"][is_edited]),
            )
    if not (is_same_source & is_same_result).all():
        warn_of_unread_columns(path, cells)


def warn_of_unread_columns(path: Path, cells: pd.DataFrame) -> None:
    names = [
        name for name in (*SOURCE_COLUMNS, *RESULT_COLUMNS) if name not in cells.attrs["absent"]
    ]
    if names:
        log.warning(
            "%s is from an earlier run. Any edits to its read-only columns are not taken: %s.",
            path,
            ", ".join(names),
        )


def _mark_changes(name: str, cells: pd.DataFrame, aligned: pd.DataFrame) -> pd.Series:
    actual, expected = (table[name].replace("NA", "") for table in (cells, aligned))
    if name in ("needs_review", "random_sample"):
        return is_true(actual).ne(is_true(expected))
    if name in ("confidence", "review_order"):
        differs = actual.ne(expected)
        numbers = [_parse_fractions(texts[differs]) for texts in (actual, expected)]
        is_close = (numbers[0] - numbers[1]).abs().le(_TOLERANCE)
        return differs & ~is_close.reindex(differs.index, fill_value=False)
    return restore_reformatted(actual, expected).ne(expected)


def _parse_fractions(texts: pd.Series) -> pd.Series:
    numbers = pd.to_numeric(texts.str.replace(",", ".").str.rstrip("% "), errors="coerce")
    return numbers.astype(float).mask(texts.str.endswith("%"), numbers / 100)
