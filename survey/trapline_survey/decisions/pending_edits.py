"""Pending edits: those taken in from images.csv since it was last written.

The table's revisions do not include them. So each save is applied to the log without them, and a
pending edit that the save no longer has is reverted.
"""

import numpy as np
import pandas as pd

from trapline.system.console import log
from trapline_schema.errors import name_some
from trapline_survey.decisions.images_table import ImagesTable
from trapline_survey.decisions.label_edits import mark_label_edits
from trapline_survey.decisions.ledger import CHECKED_BY, Decided, exclude_entries
from trapline_survey.decisions.store import Decision, FieldEdit
from trapline_survey.folder import IMAGES

# A decision can come from any of these, so only a table with all of them can revert it.
_DECISION_COLUMNS = ("label", "other_labels", "count", "checked", "note")


class PendingEdits:
    """The entries that images.csv made after `start_action`, in cells that `table` still has."""

    def __init__(self, table: ImagesTable, decided: Decided, start_action: int) -> None:
        self._table, self._current = table, decided
        entries, fields, snapshot = decided.entries, decided.field_entries, decided.snapshot
        is_entry, is_field = (
            (records["made_in"].eq(IMAGES) & records["action"].gt(start_action)).to_numpy()
            for records in (entries, fields)
        )
        is_listed = np.zeros(len(snapshot.photos), bool)
        is_listed[table.written["row"][~table.written["is_blank"]]] = True
        is_complete = ~snapshot.in_any_photo(~is_listed) & table.absent.isdisjoint(
            _DECISION_COLUMNS
        )
        is_revertible = is_complete[snapshot.bursts[entries["row"]]]
        self._warn_of_kept_edits(entries["row"][is_entry & ~is_revertible])
        is_entry = is_entry & is_revertible
        names = table.cells.columns.difference(list(table.absent))
        is_field = is_field & is_listed[fields["row"]] & fields["name"].isin(names).to_numpy()
        self._rows, self._fields = entries["row"][is_entry].tolist(), fields[is_field]
        self.original = exclude_entries(decided, is_entry, is_field)

    def _warn_of_kept_edits(self, rows: pd.Series) -> None:
        table, sequences = self._table, self._current.snapshot.bursts
        table_sequences = table.align_image_values(sequences)
        is_edited = mark_label_edits(table) | table.mark_new_text("note", "note")
        is_kept = table.written["row"].isin(rows) & ~table_sequences.isin(
            table_sequences[is_edited]
        )
        if is_kept.any():
            log.warning(
                "%s no longer shows the edits that were taken for %s. They are kept, as it lacks "
                "some of their rows or columns. To change them, edit the next written table.",
                table.path,
                name_some(table.cells["file_name"][is_kept]),
            )

    def compute_changes(
        self, decisions: list[Decision], field_edits: list[FieldEdit]
    ) -> tuple[list[Decision], list[FieldEdit]]:
        """Convert changes to `original` into changes to the current log."""
        pending_keys = zip(self._fields["row"].tolist(), self._fields["name"].tolist(), strict=True)
        new_values = {(edit.row, edit.name): edit.value for edit in field_edits}
        original_values, values = map(_index_fields, (self.original, self._current))
        targets = {key: original_values.get(key, "") for key in pending_keys} | new_values
        field_edits = [
            FieldEdit(row, name, value)
            for (row, name), value in targets.items()
            if value != values.get((row, name), "")
        ]
        snapshot, by_row = self._current.snapshot, {item.row: item for item in decisions}
        new_author_sequences = {
            snapshot.bursts[edit.row] for edit in field_edits if edit.name == CHECKED_BY
        }
        reverted_rows = {edit.row for edit in field_edits if edit[:2] not in new_values}
        for row in dict.fromkeys(self._rows):
            is_reverted = row not in by_row
            target = self._restore_author(by_row.pop(row, self.original.of(row)))
            current = self._current.of(row)
            is_same = target[:4] == current[:4] and list(target.labels) == list(current.labels)
            if not is_same or snapshot.bursts[row] in new_author_sequences:
                by_row[row] = target
            if is_reverted and not is_same:
                reverted_rows.add(row)
        if reverted_rows:
            log.warning(
                "%s has the written values again for %s, so the edits taken earlier are reverted.",
                self._table.path,
                name_some(snapshot.photos["file_name"][sorted(reverted_rows)]),
            )
        return list(by_row.values()), field_edits

    def _restore_author(self, decision: Decision) -> Decision:
        original = self.original
        if not decision.labels or decision.labels != original.of(decision.row).labels:
            return decision
        index = original.latest[decision.row]
        author, time = (original.entries[name].iat[index] for name in ("made_by", "made_at"))
        return decision._replace(checked_by=author, checked_at=time)


def _index_fields(decided: Decided) -> dict[tuple[int, str], str]:
    return {
        (row, name): value
        for name, values in decided.fields.items()
        for row, value in zip(values.index.tolist(), values.tolist(), strict=True)
    }
