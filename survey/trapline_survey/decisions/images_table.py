"""Reading images.csv, and comparing each of its rows with the way it was written."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd

from trapline.io.tables import column_key, read_header, read_table
from trapline_schema.tables import SURVEY_IMAGES
from trapline_survey.decisions import revisions
from trapline_survey.decisions.cells import read_counts, read_ticks
from trapline_survey.decisions.revisions import Flag, has_flag
from trapline_train.datasets.spreadsheets import unquote_formulas

BUILT_IN_COLUMNS = tuple(column.name for column in SURVEY_IMAGES.columns)


def read_images(path: Path, headings: Mapping[str, str] | None = None) -> pd.DataFrame:
    """Read every column as text. `attrs["absent"]` has the built-in ones that the file lacks."""
    table = read_table(path, SURVEY_IMAGES, headings).apply(unquote_formulas)
    table.columns = unquote_formulas(table.columns.to_series())
    header = read_header(path)
    for name in (f"column_{index}" for index, heading in enumerate(header, 1) if not heading):
        # R and pandas write row numbers in a first column without a heading.
        if table[name].eq("").all() or (name == "column_1" and table[name].str.isdigit().all()):
            table = table.drop(columns=name)
    for name in table.columns.intersection(BUILT_IN_COLUMNS):
        is_missing = table[name].eq("NA")  # R writes this in a column that it reads as empty.
        if is_missing.all() or (name == "datetime" and is_missing.any()):
            table[name] = table[name].mask(is_missing, "")
    keys = set(map(column_key, (*header, *(headings or ()))))
    table.attrs["absent"] = {name for name in BUILT_IN_COLUMNS if column_key(name) not in keys}
    return table


def list_user_columns(table: pd.DataFrame) -> list[str]:
    return [name for name in table.columns if name not in BUILT_IN_COLUMNS]


def match_headings(headings: Collection[str], field_names: Collection[str]) -> dict[str, str]:
    """Map each new heading to an absent field that differs only in case or punctuation."""
    absent_names = {column_key(name): name for name in field_names if name not in headings}
    return {
        heading: absent_names.pop(column_key(heading))
        for heading in headings
        if heading not in field_names and column_key(heading) in absent_names
    }


def read_user_headings(path: Path) -> list[str]:
    if not path.exists():
        return []
    built_in_keys = set(map(column_key, BUILT_IN_COLUMNS))
    headings = unquote_formulas(pd.Series(read_header(path), dtype="str"))
    return [name for name in headings if name and column_key(name) not in built_in_keys]


@dataclass(frozen=True)
class ImagesTable:
    """`cells` and their decoded `written` revisions, both indexed by the file's row numbers.

    `written["row"]` is the image's row in the snapshot, or -1. An `absent` column says nothing.
    """

    path: Path
    cells: pd.DataFrame
    written: pd.DataFrame
    absent: frozenset[str]

    @cached_property
    def was_checked(self) -> pd.Series:
        return has_flag(self.written, Flag.CHECKED)

    @cached_property
    def is_checked(self) -> pd.Series:
        if "checked" in self.absent:
            return self.was_checked
        return read_ticks(self.path, self.cells["checked"])

    @cached_property
    def counts(self) -> pd.Series:
        return read_counts(self.path, self.cells["count"])

    @cached_property
    def has_new_labels(self) -> pd.Series:
        return self.written["labels"].ne(revisions.hash_labels(self.cells))

    @cached_property
    def has_new_count(self) -> pd.Series:
        return self.counts.notna() & self.counts.ne(self.written["count"])

    @cached_property
    def has_cleared_count(self) -> pd.Series:
        return (
            self.counts.isna() & has_flag(self.written, Flag.COUNTED) & ("count" not in self.absent)
        )

    def mark_new_text(self, column: str, hash_name: str) -> pd.Series:
        is_new = self.written[hash_name].ne(revisions.hash_words(self.cells[column]))
        return is_new & (column not in self.absent)

    def mark_new_field(self, name: str) -> pd.Series:
        written = revisions.select_field(self.written, name)
        return revisions.encode_field(name, self.cells[name]).ne(written)

    def select_rows(self, mask: pd.Series) -> ImagesTable:
        return ImagesTable(self.path, self.cells[mask], self.written[mask], self.absent)

    def align_image_values(self, values: np.ndarray | pd.Series) -> pd.Series:
        """Select each table row's element of `values`, which has one for each image."""
        return pd.Series(values).take(self.written["row"]).set_axis(self.written.index)
