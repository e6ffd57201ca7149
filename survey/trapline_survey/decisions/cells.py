"""Decisions as the cells of a table, and cells as a spreadsheet gives them back."""

import re
from collections.abc import Collection
from pathlib import Path

import pandas as pd

from trapline.data.labels import label_key
from trapline_schema.errors import TraplineError
from trapline_survey.decisions.ledger import MOST_ANIMALS, clean_label
from trapline_survey.decisions.store import Labels
from trapline_train.datasets.spreadsheets import is_false, is_true


def read_ticks(path: Path, cells: pd.Series) -> pd.Series:
    """Read a column of yes and no. A blank cell is no."""
    ticked = is_true(cells)
    _require(path, cells, ticked | is_false(cells), "TRUE or FALSE")
    return ticked


def read_counts(path: Path, cells: pd.Series) -> pd.Series:
    """Read a column of whole numbers. A blank cell, or NA, is NaN."""
    counts = pd.to_numeric(cells.str.replace(r"[.,]0?0?$", "", regex=True), errors="coerce")
    is_whole = cells.str.fullmatch(r"\d+([.,]0?0?)?") & counts.le(MOST_ANIMALS)
    _require(path, cells, is_whole | cells.isin(["", "NA"]), "a whole number of animals")
    return counts.astype(float)


def _require(path: Path, cells: pd.Series, valid: pd.Series, expected: str) -> None:
    if not valid.all():
        row = valid.idxmin()
        raise TraplineError(
            f"{path}, row {row}: {cells.name} should be {expected}, not {cells[row]!r}."
        )


def write_labels(labels: Labels) -> str:
    return " + ".join(f"{label} ({count})" if count else label for label, count in labels.items())


def read_labels(cell: str, known: Collection[str]) -> Labels:
    """Read `fox`, `fox + hare`, `fox; hare` or `fox (2) + hare`. `known` has labels' keys."""
    labels: Labels = {}
    for part in [cell] if label_key(cell) in known else re.split(r"[+;|]", cell):
        counted = label_key(part) not in known and re.fullmatch(r"(.+)\((\d{1,5})\)\s*", part)
        if part.strip():
            name, count = (counted[1], int(counted[2])) if counted else (part, None)
            label = clean_label(name)
            labels[label] = (labels.get(label) or 0) + (count or 0) or None
    return labels
