"""Converting edits to datetime, checked_by, shows_person and added columns into field edits."""

from collections.abc import Iterator

import pandas as pd

from trapline.system.console import log
from trapline_schema.errors import TraplineError, name_some
from trapline_survey.decisions import revisions
from trapline_survey.decisions.images_table import ImagesTable, list_user_columns
from trapline_survey.decisions.ledger import CHECKED_BY, DATETIME, NO, SHOWS_PERSON, YES, Decided
from trapline_survey.decisions.reformatting import restore_reformatted
from trapline_survey.decisions.revisions import MAYBE, Flag, has_flag
from trapline_survey.decisions.store import FieldEdit
from trapline_survey.decisions.time_cells import TimeCells
from trapline_train.datasets.spreadsheets import is_false, is_true


def build_field_edits(table: ImagesTable, decided: Decided) -> tuple[list[FieldEdit], list[int]]:
    """Return the new edits, and the rows of the images whose edits a later action outdates."""
    edits: list[FieldEdit] = []
    outdated_rows: list[int] = []
    for name, values in _read_edited_values(table, decided):
        if values.empty:
            continue
        current = table.align_image_values(decided.get_field(name))[values.index]
        values = values[restore_reformatted(values, current).ne(current)]
        written = table.written.loc[values.index]
        if len(conflicts := values[values.groupby(written["row"]).transform("nunique").gt(1)]):
            rows = name_some(map(str, conflicts.index))
            raise TraplineError(f"{table.path}: rows {rows} give one image different {name}.")
        entries = decided.field_entries[decided.field_entries["name"].eq(name)]
        last_actions = revisions.find_last_actions(decided, entries)[written["row"]]
        is_outdated = written["known_action"].lt(last_actions)
        outdated_rows += written["row"][is_outdated].tolist()
        pairs = zip(
            written["row"][~is_outdated].tolist(), values[~is_outdated].tolist(), strict=True
        )
        edits += [FieldEdit(row, name, value) for row, value in pairs]
    return edits, outdated_rows


def _read_edited_values(table: ImagesTable, decided: Decided) -> Iterator[tuple[str, pd.Series]]:
    """Yield each field's name with its new values, for the rows where it was edited."""
    for name in list_user_columns(table.cells):
        yield name, table.cells[name][table.mark_new_field(name)]
    is_new, authors = table.mark_new_text("checked_by", "author"), table.cells["checked_by"]
    is_unchecked = table.was_checked & ~table.is_checked
    # "" would unset the field, and show the decision's author again.
    authors = authors.mask(authors.eq("") & table.was_checked & table.is_checked, " ")
    yield CHECKED_BY, authors.where(is_new, "")[is_new | is_unchecked]
    if SHOWS_PERSON not in table.absent:
        yield SHOWS_PERSON, _read_person_edits(table)
    if DATETIME not in table.absent:
        yield DATETIME, _read_time_edits(table, decided)


def _read_person_edits(table: ImagesTable) -> pd.Series:
    cells = table.cells[SHOWS_PERSON].str.lower().replace("na", "")
    cells = cells.mask(is_true(cells), YES).mask(is_false(cells) & cells.ne(""), NO)
    if (is_invalid := ~cells.isin(revisions.PERSON_CELLS)).any():
        row = is_invalid.idxmax()
        raise TraplineError(
            f"{table.path}, row {row}: {SHOWS_PERSON} should be yes or no, not {cells[row]!r}."
        )
    written = table.written["person"].map(dict(enumerate(revisions.PERSON_CELLS)))
    if (is_cleared := written.eq(MAYBE) & cells.eq("")).any():
        log.warning(
            "%s: clearing %s changes nothing for %s. Write `no` if they show no person.",
            table.path,
            SHOWS_PERSON,
            name_some(table.cells["file_name"][is_cleared]),
        )
    values = cells.mask(cells.eq(MAYBE), written.map({YES: ""}).fillna(YES))
    return values[cells.ne(written) & ~is_cleared]


def _read_time_edits(table: ImagesTable, decided: Decided) -> pd.Series:
    written, cells = table.written, table.cells[DATETIME]
    written_times = revisions.convert_to_times(written["seconds"])
    time_cells = TimeCells(table.path, cells, written_times)
    is_edited = ~time_cells.mark_equal(written_times)
    # A row whose revision has no time may predate a correction of its clock.
    original_times = table.align_image_values(decided.snapshot.photos["taken"]).dt.floor("s")
    is_skipped = (written["is_legacy"] | written["is_blank"]) & time_cells.mark_equal(
        original_times
    )
    reason = "they are the files' uncorrected times, and the rows have no current revision"
    cameras = table.align_image_values(decided.snapshot.photos["camera"])
    if cells.nunique() == 1 and cameras[is_edited].nunique() > 1 and written_times.nunique() > 1:
        is_skipped, reason = is_edited, "every row has the same value"
    if (is_skipped := is_skipped & is_edited).any():
        names = name_some(table.cells["file_name"][is_skipped])
        log.warning("%s: datetime is not taken for %s, as %s.", table.path, names, reason)
    is_edited &= ~is_skipped
    if (is_cleared := is_edited & cells.eq("") & ~has_flag(written, Flag.TIME_FIELD)).any():
        raise TraplineError(
            f"{table.path}, row {is_cleared.idxmax()}: datetime can be corrected, but not cleared. "
            "Restore the cell, or delete the column."
        )
    return time_cells.read_edits(is_edited)
