"""Merging another survey's images.csv or decisions.sqlite into this survey's log."""

import shutil
from collections.abc import Iterable
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

from trapline.io.tables import column_key, read_header
from trapline.system.console import log
from trapline_schema.errors import TraplineError, name_some
from trapline_survey.decisions.cells import write_labels
from trapline_survey.decisions.images_table import match_headings
from trapline_survey.decisions.imported_names import NameResolver
from trapline_survey.decisions.ledger import CHECKED_BY, Decided, Ledger
from trapline_survey.decisions.store import Author, Decision, FieldEdit
from trapline_survey.decisions.table_edits import take_in_rows
from trapline_survey.folder import DECISIONS
from trapline_survey.snapshot import Snapshot

NOTE_SEPARATOR = "; "
LOG_SUFFIX = ".sqlite"


def is_survey_table(path: Path) -> bool:
    keys = set(map(column_key, read_header(path)))
    return {"filename", "label"} <= keys and not keys.isdisjoint({"revision", "modellabel"})


def read_other_table(path: Path, cells: pd.DataFrame, snapshot: Snapshot) -> Decided:
    """Replay the decisions and the pending edits in `cells` into a temporary log."""
    with TemporaryDirectory() as directory:
        annotation_log = Ledger(Path(directory), snapshot)
        take_in_rows(path, cells, annotation_log)
        return annotation_log.decided


def read_other_log(path: Path, snapshot: Snapshot) -> Decided:
    """Read a copy of `path`, as opening a log may migrate it."""
    with TemporaryDirectory() as directory:
        copy_path = shutil.copyfile(path, Path(directory) / DECISIONS)
        try:
            annotation_log = Ledger(Path(directory), snapshot)
        except TraplineError as error:
            raise TraplineError(str(error).replace(str(copy_path), str(path))) from None
    if annotation_log.decided.entries.empty and annotation_log.decided.field_entries.empty:
        raise TraplineError(f"{path} has no decisions for the survey's images.")
    if annotation_log.astray:
        log.warning(
            "%s labels photos that the survey lacks: %s.",
            path,
            name_some(sorted(annotation_log.astray)),
        )
    return annotation_log.decided


def merge_notes(existing_note: str, notes: Iterable[str]) -> str:
    parts = (part for note in (existing_note, *notes) for part in note.split(NOTE_SEPARATOR))
    return NOTE_SEPARATOR.join(dict.fromkeys(filter(None, parts)))


def list_label_cells(other: Decided) -> pd.DataFrame:
    """Return the `row` and the `label` cell of each checked image."""
    rows = np.flatnonzero(other.checked)
    cells = pd.array([write_labels(labels) for labels in other.answers], "str")
    return pd.DataFrame({"row": rows, "label": cells.take(other.codes[rows])})


def merge_decisions(
    other: Decided, annotation_log: Ledger, resolver: NameResolver, author: Author
) -> str:
    """Add what `other` has and `ledger` lacks, and describe it. Notes are joined."""
    decided, authors, times = annotation_log.decided, other.get_authors(), other.column("made_at")
    is_new = other.checked & ~decided.checked
    decisions = []
    for row in np.flatnonzero(is_new | other.column("note").ne("")).tolist():
        current, imported = decided.of(row), other.of(row)
        if not is_new[row]:
            if (note := merge_notes(current.note, [imported.note])) != current.note:
                decisions.append(current._replace(note=note))
            continue
        labels, replaced_names = resolver.resolve_labels(imported.labels)
        notes = [imported.note, *(f"Imported as {name!r}" for name in replaced_names)]
        details = imported.one_photo, author.name or authors.iat[row], times.iat[row]
        decisions.append(Decision(row, labels, merge_notes(current.note, notes), *details))
    field_edits = _select_new_fields(other, decided, author.place)
    annotation_log.add(author, decisions, field_edits)
    message = f"Took decisions for {is_new.sum():,} photos."
    if note_count := len(decisions) - is_new.sum():
        message += f" Took notes alone for {note_count:,}."
    if field_edits:
        message += f" Took {len(field_edits):,} other cells."
    if skipped_count := (other.checked & decided.checked).sum():
        message += f" {skipped_count:,} were checked already, and keep their labels."
    return message


def _select_new_fields(other: Decided, decided: Decided, file_name: str) -> list[FieldEdit]:
    field_edits = []
    matches = match_headings(other.user_field_names, decided.user_field_names)
    for heading, values in other.fields.items():
        name = matches.get(heading, heading)
        if name == CHECKED_BY:  # A checked image's is part of its decision.
            values = values[~(other.checked | decided.checked)[values.index]]
        current = decided.get_field(name)[values.index]
        field_edits += [
            FieldEdit(row, name, value) for row, value in values[current.eq("")].items()
        ]
        if len(conflicts := values[current.ne("") & current.ne(values)]):
            names = name_some(decided.snapshot.photos["file_name"][conflicts.index])
            log.warning(
                "%s has another %s for %s. The survey keeps its own.", file_name, name, names
            )
    return field_edits
