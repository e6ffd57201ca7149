"""A survey of four sequences of three images, which needs no model and no image files."""

import csv
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from trapline_survey.decisions.ledger import Ledger
from trapline_survey.folder import DECISIONS, IMAGES, SNAPSHOT, Record, write_record
from trapline_survey.opening import open_survey
from trapline_survey.snapshot import read_snapshot, write_snapshot
from trapline_survey.survey import conclude_survey
from trapline_survey.writing import write_survey

MODEL_LABELS = [*["fox"] * 3, *["empty"] * 3, "hare", "hare", "empty", *["hare"] * 3]
SEQUENCE_STARTS = (
    *("2024-05-06 07:06:40", "2024-05-07 19:00:10", "2024-05-08 08:00:05", "2024-05-09 09:30:20"),
)


def build_snapshot(stored_survey):
    snapshot = read_snapshot(stored_survey / SNAPSHOT)
    times = pd.to_datetime(np.repeat(SEQUENCE_STARTS, 3)) + pd.to_timedelta([0, 1, 2] * 4, "s")
    photos = snapshot.photos[:12].assign(
        file_name=[f"{'north' if row < 6 else '007'}/{row}.jpg" for row in range(12)],
        camera=["north"] * 6 + ["007"] * 6,
        burst=np.arange(12) // 3,
        label=MODEL_LABELS,
        datetime=times.as_unit("us"),
        taken=times.as_unit("us"),
    )
    probabilities = pd.DataFrame(
        np.eye(3)[[1, 0, 2, 2]] * 0.97 + 0.01, columns=["empty", "fox", "hare"]
    )
    tables = {
        "photos": photos,
        "chances": probabilities.astype("float32"),
        "boxes": snapshot.boxes[:0],
    }
    return replace(snapshot, **tables, looks=None, folder=Path("/cards"))


class EditedSurvey:
    def __init__(self, directory, snapshot=None):
        self.directory, self.table_path = directory, directory / IMAGES
        self.log_path = directory / DECISIONS
        if snapshot:
            write_snapshot(directory / SNAPSHOT, snapshot)
            write_record(directory, Record(str(snapshot.folder)))
            self.rewrite_tables()

    def rewrite_tables(self):
        """Take in images.csv, write all tables, and return the new images.csv."""
        write_survey(self.directory, conclude_survey(open_survey(self.directory), self.directory))
        return self.read_table()

    def open_log(self):
        return Ledger(self.directory, open_survey(self.directory))

    def read_table(self):
        return pd.read_csv(self.table_path, dtype=str, keep_default_na=False, encoding="utf-8-sig")

    def save_table(self, table, **options):
        options = {"index": False, "quoting": csv.QUOTE_MINIMAL} | options
        table.to_csv(self.table_path, lineterminator="\r\n", **options)

    def edit_cells(self, **values_by_column):
        """Set cells, given as `column={row: value}`, without taking them in."""
        table = self.read_table()
        for name, values in values_by_column.items():
            if name not in table:
                table.insert(2, name, "")
            table.loc[list(values), name] = list(values.values())
        self.save_table(table)

    def apply_edits(self, **values_by_column):
        self.edit_cells(**values_by_column)
        return self.rewrite_tables()


def get_checked(table, column="label"):
    return table[column][table["checked"].eq("True")].to_dict()


def get_filled(cells):
    return cells[cells.ne("")].to_dict()
