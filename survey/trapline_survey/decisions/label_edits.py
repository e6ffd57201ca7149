"""Converting edits to the label, count, checked and note columns into decisions."""

import math
from collections import defaultdict
from typing import Any

import pandas as pd

from trapline.data.labels import EMPTY, label_key
from trapline.system.console import log
from trapline_schema.errors import TraplineError, name_some
from trapline_survey.decisions import revisions
from trapline_survey.decisions.cells import read_labels
from trapline_survey.decisions.images_table import ImagesTable
from trapline_survey.decisions.ledger import LONGEST_NOTE, Decided, spread_over_burst
from trapline_survey.decisions.store import Decision, Labels


def mark_label_edits(table: ImagesTable) -> pd.Series:
    has_count_edit = table.has_new_count | table.has_cleared_count
    return table.has_new_labels | has_count_edit | table.is_checked.ne(table.was_checked)


def build_decisions(table: ImagesTable, decided: Decided) -> tuple[list[Decision], list[int]]:
    """Return the new decisions, and the rows of the images whose edits a later action outdates."""
    labelled, outdated_rows = _build_label_decisions(table, decided)
    decisions = {decision.row: decision for decision in labelled}
    notes = table.select_rows(table.mark_new_text("note", "note"))
    if (is_too_long := notes.cells["note"].str.len().gt(LONGEST_NOTE)).any():
        raise TraplineError(
            f"{table.path}, row {is_too_long.idxmax()}: note is over {LONGEST_NOTE:,} characters."
        )
    columns = notes.written["row"], notes.cells["note"], _mark_outdated_notes(notes, decided)
    for row, note, is_outdated in zip(*(column.tolist() for column in columns), strict=True):
        if note == decided.of(row).note:
            continue
        if is_outdated:
            outdated_rows.append(row)
        else:
            decisions[row] = decisions.get(row, decided.of(row))._replace(note=note)
    return list(decisions.values()), outdated_rows


def _mark_outdated_notes(table: ImagesTable, decided: Decided) -> pd.Series:
    """Mark the rows whose image has been given another note since they were written."""
    written = table.written[["row", "known_action", "note"]].reset_index(names="line")
    pairs = written.merge(decided.entries[["row", "action", "note"]], on="row")
    is_later = pairs["action"].gt(pairs["known_action"])
    is_later &= pairs["note_x"].ne(revisions.hash_words(pairs["note_y"]))
    return pd.Series(table.written.index.isin(pairs["line"][is_later]), table.written.index)


def _build_label_decisions(
    table: ImagesTable, decided: Decided
) -> tuple[list[Decision], list[int]]:
    snapshot, written, is_edited = decided.snapshot, table.written, mark_label_edits(table)
    renames = revisions.decode_renames(table.path, written)
    last_actions = revisions.find_last_actions(decided, decided.entries)
    last_actions = table.align_image_values(revisions.reduce_to_sequences(decided, last_actions))
    edits = table.cells[["label", "other_labels", "checked_by"]].assign(
        row=written["row"],
        spelled_at=written["action"].clip(
            lower=max((rename.action for rename in renames), default=0)
        ),
        number=table.counts,
        is_checked=table.is_checked,
        was_checked=table.was_checked,
        has_new_labels=table.has_new_labels,
        has_new_count=table.has_new_count,
        has_cleared_count=table.has_cleared_count,
        was_empty=written["labels"].eq(revisions.hash_label_cells(EMPTY, "")),
        has_new_author=table.mark_new_text("checked_by", "author"),
        is_outdated=written["known_action"].lt(last_actions),
    )
    by_sequence: dict[int, list[tuple[Decision, Any]]] = defaultdict(list)
    for edit in edits[is_edited].itertuples():
        try:
            labels = _read_edited_labels(edit, decided, "other_labels" in table.absent)
        except TraplineError as error:
            raise TraplineError(f"{table.path}, row {edit.Index}: {error}") from None
        decision = Decision(edit.row, labels, decided.of(edit.row).note)
        by_sequence[snapshot.bursts[edit.row]].append((decision, edit))
    if not by_sequence:
        return [], []
    is_empty = _mark_shown_as_empty(table, decided)
    decisions, outdated_rows, emptied_rows = [], [], []
    for pairs in by_sequence.values():
        edited = [decision for decision, _ in pairs]
        labels_by_row = {decision.row: decision.labels for decision in edited}
        if any(decision.labels != labels_by_row[decision.row] for decision in edited):
            rows = ", ".join(str(edit.Index) for _, edit in pairs)
            raise TraplineError(
                f"{table.path}: rows {rows} give copies of one image different labels."
            )
        if any(edit.is_outdated for _, edit in pairs):
            outdated_rows += [decision.row for decision in edited if _is_new(decision, decided)]
            continue
        relabelled_count = sum(edit.has_new_labels for _, edit in pairs)
        extended = _extend_to_sequence(edited, relabelled_count, is_empty, decided)
        if len(extended) == 1 and extended[0].one_photo and EMPTY in extended[0].labels:
            emptied_rows.append(extended[0].row)
        author = next((edit.checked_by for _, edit in pairs if edit.has_new_author), None) or None
        decisions += [
            decision._replace(checked_by=author)
            for decision in extended
            if _is_new(decision, decided)
        ]
    if emptied_rows:
        log.warning(
            "%s: %r applies to %s alone. To empty a whole sequence, change each of its rows.",
            table.path,
            EMPTY,
            name_some(snapshot.photos["file_name"][emptied_rows]),
        )
    return decisions, outdated_rows


def _is_new(decision: Decision, decided: Decided) -> bool:
    """The order of the labels matters, as the first is the main one."""
    return list(decision.labels.items()) != list(decided.of(decision.row).labels.items())


def _mark_shown_as_empty(table: ImagesTable, decided: Decided) -> list[bool]:
    """Mark the images written as `empty`. For deleted rows, use the log or the model."""
    is_empty = decided.snapshot.photos["label"].eq(EMPTY).to_numpy(copy=True)
    is_empty_answer = pd.Series([EMPTY in answer for answer in decided.answers]).to_numpy()
    is_empty[decided.checked] = is_empty_answer[decided.codes[decided.checked]]
    empty_hash = revisions.hash_label_cells(EMPTY, "")
    is_empty[table.written["row"]] = table.written["labels"].eq(empty_hash)
    return list(is_empty.tolist())


def _extend_to_sequence(
    edited: list[Decision], relabelled_count: int, is_empty: list[bool], decided: Decided
) -> list[Decision]:
    """Apply the edits of one sequence to its other images, unless the user told them apart.

    Animals enter and leave the frame, so `empty` never replaces another row's species. A species
    replaces `empty` only where a single edit corrects a sequence that was empty throughout.
    """
    snapshot, rows = decided.snapshot, {decision.row for decision in edited}
    others = [
        row
        for row in snapshot.rows_of(snapshot.bursts[edited[0].row])
        if row not in rows and snapshot.usable[row]
    ]
    extended = spread_over_burst(decided, edited)
    if not any(decision.labels for decision in edited):
        return extended
    empty_rows = [row for row in others if is_empty[row]]
    if any(EMPTY in decision.labels for decision in edited):
        if len(empty_rows) == len(others):
            return extended
        return [decision._replace(one_photo=True) for decision in edited]
    if len(edited) == 1 and is_empty[edited[0].row] and len(empty_rows) == len(others):
        return extended
    if relabelled_count > 1 and others:
        keys = set(map(label_key, edited[0].labels))
        shown = {
            row: decided.of(row).labels or [snapshot.photos["label"].iat[row]] for row in others
        }
        others = [row for row in others if set(map(label_key, shown[row])) != keys]
        if any(not is_empty[row] for row in others):
            return [decision._replace(one_photo=True) for decision in edited]
    if any(decision.one_photo for decision in extended):
        return extended
    return [
        decision._replace(labels={EMPTY: None}, one_photo=True)
        if decision.row in empty_rows
        else decision
        for decision in extended
    ]


def _read_edited_labels(edit: Any, decided: Decided, lacks_other_labels: bool) -> Labels:
    if edit.was_checked and not (edit.is_checked or edit.has_new_labels or edit.has_new_count):
        return {}
    previous = decided.of(edit.row).labels
    # A label that the user did not change may have been renamed since the table was written.
    spelled_at = math.inf if edit.has_new_labels else edit.spelled_at

    def read_cell(cell: str) -> Labels:
        labels = read_labels(cell, decided.known_keys)
        return {decided.spelling(label, spelled_at): count for label, count in labels.items()}

    labels = read_cell(edit.label)
    further = (
        dict(list(previous.items())[1:]) if lacks_other_labels else read_cell(edit.other_labels)
    )
    if not labels:
        if edit.is_checked and not edit.was_checked:
            raise TraplineError("checked is TRUE, but label is blank.")
        if edit.has_new_count or (further and not edit.was_checked):
            raise TraplineError("count or other_labels is filled in, but label is blank.")
        return {}
    first = next(iter(labels))
    if first == EMPTY and edit.has_new_count and edit.number:
        raise TraplineError(f"the count is {edit.number:g}, but the label is still {EMPTY!r}.")
    if first == EMPTY and edit.was_empty and further.keys() - {EMPTY}:
        raise TraplineError(f"other_labels is filled in, but the label is still {EMPTY!r}.")
    if first == EMPTY or (edit.has_new_count and edit.number == 0 and not edit.has_new_labels):
        return {EMPTY: None}
    labels |= {label: count for label, count in further.items() if label not in labels}
    if edit.has_new_count:
        labels[first] = int(edit.number) or None
    elif labels[first] is None and not edit.has_cleared_count:
        labels[first] = next(iter(previous.values()), None)
    return labels
