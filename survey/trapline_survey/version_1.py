"""Migrating a survey of format version 1, which had only its tables and no record of decisions."""

from pathlib import Path

import numpy as np
import pandas as pd

from trapline.data.frames import make_frames, sequence_edges, under
from trapline.data.labels import EMPTY, label_name
from trapline.io.tables import read_by_id
from trapline_schema.errors import TraplineError
from trapline_schema.tables import SEQUENCE_PROBABILITIES
from trapline_survey.decisions.ledger import Ledger
from trapline_survey.decisions.table_edits import read_images, take_in_rows
from trapline_survey.edited_files import is_as_written, mark_as_taken_in
from trapline_survey.files import describe_files
from trapline_survey.folder import IMAGES, SEQUENCES, SNAPSHOT
from trapline_survey.photo_labels import boxes_table, photos_table
from trapline_survey.snapshot import Snapshot, write_snapshot
from trapline_train.datasets.spreadsheets import unquote_formulas


def migrate(survey: Path, folder: Path) -> None:
    """Make a snapshot from the tables, and decisions from every label that a person changed."""
    if not ((survey / IMAGES).exists() and (survey / SEQUENCES).exists()):
        return  # Its `predict` never finished.
    chances = read_by_id(survey / SEQUENCES, SEQUENCE_PROBABILITIES).astype("float32")
    chances.index, chances.columns = map(unquote_formulas, (chances.index, chances.columns))
    chances = chances.rename(columns=label_name)
    # The newest come first, as an older table never undoes a decision.
    set_aside = sorted(survey.glob("images.edited-*.csv"), key=lambda path: (len(path.name), path))
    tables = {
        path: _with_model_labels(path, chances) for path in (survey / IMAGES, *set_aside[::-1])
    }
    snapshot = _snapshot_of(folder, tables[survey / IMAGES], chances)
    write_snapshot(survey / SNAPSHOT, snapshot)
    ledger = Ledger(survey, snapshot)
    for path, table in tables.items():
        take_in_rows(path, table, ledger)
        mark_as_taken_in(path)


def _with_model_labels(path: Path, chances: pd.DataFrame) -> pd.DataFrame:
    """Work out each row's label before any edit. Its `confidence` is still that label's."""
    table = read_images(path)
    table.attrs["absent"].discard("model_label")
    if is_as_written(path):
        return table.assign(model_label=table["label"])
    if table["seq_id"].eq("").any():
        raise TraplineError(
            f"{path} has lost its column seq_id, without which your edits cannot be told from the "
            "model's labels. Put it back, or move the file out of the survey."
        )
    own = chances.reindex(table["seq_id"]).fillna(0).to_numpy()
    confidence = pd.to_numeric(table["confidence"].str.replace(",", "."), errors="coerce")
    fits = np.isclose(own, confidence.to_numpy(float)[:, None], rtol=2e-5, atol=0)
    stated = chances.columns.to_numpy() == table["label"].to_numpy(object)[:, None]
    likeliest = chances.columns[np.where(fits.any(axis=1)[:, None], own * fits, own).argmax(axis=1)]
    # A photo that was called empty on its own has a confidence that its burst does not.
    stands = (fits & stated).any(axis=1) | (~fits.any(axis=1) & table["label"].eq(EMPTY))
    stands |= ~own.any(axis=1)
    labels = table["label"].where(stands, np.asarray(likeliest))
    return table.assign(
        model_label=labels.where(~table["status"].isin(["unreadable", "missing"]), "")
    )


def _snapshot_of(folder: Path, table: pd.DataFrame, chances: pd.DataFrame) -> Snapshot:
    table = table[table["seq_id"].isin(chances.index)].drop_duplicates("file_name")
    paths = under(folder, table["file_name"])
    files = describe_files(table["file_name"], paths)
    # A spreadsheet may have respelled the times. Then the photos' own stand in.
    times = pd.to_datetime(table["datetime"], format="ISO8601", errors="coerce")
    times = times.astype("datetime64[us]").fillna(files["taken"])
    frames = make_frames(table["file_name"], paths, table["seq_id"], times, table["camera"])
    frames = frames.join(files.set_axis(table["file_name"]), on="id")
    rows = table.set_index("file_name").loc[frames["id"]].reset_index()
    statuses = rows["status"].replace("", "ok") + (": " + rows["reason"]).replace(": ", "")
    calls = pd.DataFrame(
        {
            "label": rows["model_label"],
            "confidence": pd.to_numeric(rows["confidence"].str.replace(",", "."), errors="coerce"),
            "reason": np.where(rows["needs_review"].str.lower().eq("false"), "", "low confidence"),
            "by_detector": False,
        }
    )
    photos = photos_table(folder, frames, statuses.to_numpy(object), calls)
    in_order = chances.loc[frames["sequence"][sequence_edges(frames)[:-1]]].reset_index(drop=True)
    return Snapshot(folder, "", [], photos, boxes_table(frames), in_order)
