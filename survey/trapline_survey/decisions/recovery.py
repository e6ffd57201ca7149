"""Recovering from images.csv the actions that a lost or restored log lacks.

A row is an image's whole state as of the action in its revision. If the log lacks that action, the
state is inserted under its id, so that earlier decisions yield to it and later ones prevail.
"""

from collections import defaultdict
from dataclasses import replace

import numpy as np
import pandas as pd

from trapline.data.labels import EMPTY
from trapline.system.console import log
from trapline_schema.errors import name_some
from trapline_survey.decisions import revisions
from trapline_survey.decisions.cells import read_labels
from trapline_survey.decisions.images_table import ImagesTable, list_user_columns
from trapline_survey.decisions.ledger import CHECKED_BY, DATETIME, SHOWS_PERSON, Decided, Ledger
from trapline_survey.decisions.revisions import Flag, find_last_actions, has_flag
from trapline_survey.decisions.store import Decision, FieldEdit, Labels, RecoveredAction
from trapline_survey.decisions.time_cells import TIME_FORMAT


def resolve_legacy_collisions(table: ImagesTable, annotation_log: Ledger) -> ImagesTable:
    """Give a timestamp id to a lost format-2 action whose id the log has since reused."""
    written = table.written
    times = _parse_timestamps(table.cells["checked_at"].where(written["is_legacy"], ""))
    if times.isna().all():
        return table
    known_times = _parse_timestamps(
        pd.Series(annotation_log.store.list_action_times(), dtype="str")
    )
    is_reused = ~written["action"].isin(
        annotation_log.store.find_lost_actions(written["action"].unique())
    )
    is_reused &= times.notna() & ~times.isin(known_times)
    if not is_reused.any():
        return table
    timestamps = times.dt.as_unit("us").array.asi8
    return replace(
        table, written=written.assign(action=written["action"].mask(is_reused, timestamps))
    )


def mark_lost_rows(table: ImagesTable, annotation_log: Ledger) -> pd.Series:
    actions = table.written["action"]
    return actions.isin(annotation_log.store.find_lost_actions(actions.unique().tolist()))


def recover_actions(table: ImagesTable, annotation_log: Ledger) -> int:
    """Store what the log lacks, and return the number of images whose decision is restored.

    Every row of `table` must belong to an image of the snapshot.
    """
    decided = annotation_log.decided
    renames = revisions.decode_renames(table.path, table.written)
    undone_by = {rename.action: rename.undone_by for rename in decided.renames}
    has_lost_rename = any(undone_by.get(rename.action, -1) < rename.undone_by for rename in renames)
    lost = table.select_rows(
        mark_lost_rows(table, annotation_log) & ~table.written["row"].duplicated()
    )
    decisions: dict[int, list[Decision]] = defaultdict(list)
    field_edits: dict[int, list[FieldEdit]] = defaultdict(list)
    if len(lost.cells):
        for action, decision in _recover_decisions(lost, decided):
            decisions[action].append(decision)
        for action, edit in _recover_fields(lost, decided):
            field_edits[action].append(edit)
    actions = [
        RecoveredAction(action, decisions[action], field_edits[action])
        for action in sorted({*decisions, *field_edits})
    ]
    if actions or has_lost_rename:
        annotation_log.store.recover(decided.snapshot.photos, actions, renames)
        annotation_log.refresh()
    return sum(map(len, decisions.values()))


def _parse_timestamps(texts: pd.Series) -> pd.Series:
    return pd.to_datetime(texts, format="%Y-%m-%dT%H:%M:%S%z", errors="coerce", utc=True)


def _recover_decisions(table: ImagesTable, decided: Decided) -> list[tuple[int, Decision]]:
    """An unchecked row is stored too, so that an older table cannot check it again."""
    written, cells = table.written, table.cells
    is_newer = written["action"].gt(
        table.align_image_values(find_last_actions(decided, decided.entries))
    )
    is_counted, is_one_photo = has_flag(written, Flag.COUNTED), has_flag(written, Flag.ONE_PHOTO)
    if (is_legacy := written["is_legacy"]).any():
        logged_times = _parse_timestamps(table.align_image_values(decided.column("made_at")))
        is_newer &= ~(is_legacy & logged_times.gt(_parse_timestamps(cells["checked_at"])))
        is_counted |= is_legacy & (
            cells["count_from"].eq("person") | ("count_from" in table.absent)
        )
        # These revisions lack the flag. A sequence whose rows differ was decided image by image.
        sequences = table.align_image_values(decided.snapshot.bursts)
        states = written["labels"].where(table.was_checked, -1).where(cells["label"].ne(""))
        is_one_photo |= is_legacy & states.groupby(sequences).transform("nunique").gt(1)
    rows = cells.filter(["label", "other_labels", "note", "checked_by", "checked_at"]).assign(
        action=written["action"],
        row=written["row"],
        number=written["count"].where(is_counted, 0).clip(lower=0),
        was_checked=table.was_checked,
        is_edited=table.has_new_labels,
        is_one_photo=is_one_photo & table.was_checked,
    )
    if "note" in table.absent:
        rows["note"] = table.align_image_values(decided.column("note"))
    results = []
    for record in rows[is_newer].itertuples():
        labels: Labels = {}
        if record.was_checked and record.label:
            known_keys = decided.known_keys
            labels = (
                read_labels(record.label, known_keys) if record.is_edited else {record.label: None}
            )
            if (first := next(iter(labels), EMPTY)) != EMPTY:
                labels[first] = labels[first] or record.number or None
            labels |= {
                k: n for k, n in read_labels(record.other_labels, known_keys).items() if k != first
            }
        details = record.note, record.is_one_photo, record.checked_by, record.checked_at or None
        results.append((record.action, Decision(record.row, labels, *details)))
    return results


def _recover_fields(table: ImagesTable, decided: Decided) -> list[tuple[int, FieldEdit]]:
    recovered_entries = decided.entries[decided.entries["is_recovered"]]
    last_recovery = table.align_image_values(find_last_actions(decided, recovered_entries))
    table = table.select_rows(
        ~table.written["is_legacy"] & table.written["action"].ge(last_recovery)
    )
    written, cells, results = table.written, table.cells, []
    times = revisions.convert_to_times(
        written["seconds"].where(has_flag(written, Flag.TIME_FIELD), 0)
    )
    # A cleared checked_by is stored as a space, since "" unsets the field.
    authors = cells["checked_by"].replace("", " ")
    values_by_name = {
        DATETIME: times[has_flag(written, Flag.TIME_FIELD)].dt.strftime(TIME_FORMAT),
        CHECKED_BY: authors[has_flag(written, Flag.AUTHOR_FIELD)],
        SHOWS_PERSON: written["person"].map(dict(enumerate(revisions.PERSON_CELLS))),
    }
    values_by_name[SHOWS_PERSON] = values_by_name[SHOWS_PERSON].replace(revisions.MAYBE, "")
    unrecovered_counts = written["fields"].str.count(r"\.")
    for name in dict.fromkeys([*list_user_columns(cells), *decided.user_field_names]):
        was_set = revisions.select_field(written, name).ne("")
        unrecovered_counts -= was_set
        current = table.align_image_values(decided.get_field(name))
        # An edited cell does not have the lost value. It is taken in afterwards, as an edit.
        values = cells[name].mask(table.mark_new_field(name), current) if name in cells else current
        values_by_name[name] = values[was_set]
    for name, set_values in values_by_name.items():
        values = set_values.reindex(written.index, fill_value="")
        entries = decided.field_entries[decided.field_entries["name"].eq(name)]
        is_lost = written["action"].gt(
            table.align_image_values(find_last_actions(decided, entries))
        )
        is_lost &= values.ne(table.align_image_values(decided.get_field(name)))
        columns = (
            column[is_lost].tolist() for column in (written["action"], written["row"], values)
        )
        results += [
            (action, FieldEdit(row, name, value))
            for action, row, value in zip(*columns, strict=True)
        ]
    if np.any(unrecovered_counts > 0):
        log.warning(
            "%s lacks added columns that the log has lost too. They are not recovered for %s.",
            table.path,
            name_some(cells["file_name"][unrecovered_counts > 0]),
        )
    return results
