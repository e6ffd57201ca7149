"""Taking in images.csv: first the decisions that the log has lost, and then the user's edits."""

import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from trapline.data.labels import EMPTY, label_kind
from trapline.system.console import log
from trapline_schema.errors import TraplineError, name_some
from trapline_survey import edited_files
from trapline_survey.columns import map_distinct
from trapline_survey.decisions import baseline as baselines
from trapline_survey.decisions import recovery, revisions
from trapline_survey.decisions.cells import write_labels
from trapline_survey.decisions.field_edits import build_field_edits
from trapline_survey.decisions.images_table import (
    ImagesTable,
    list_user_columns,
    match_headings,
    read_images,
)
from trapline_survey.decisions.label_edits import build_decisions, mark_label_edits
from trapline_survey.decisions.ledger import DATETIME, Decided, Ledger
from trapline_survey.decisions.pending_edits import PendingEdits
from trapline_survey.decisions.reformatting import restore_reformatted
from trapline_survey.decisions.store import Author, Store
from trapline_survey.folder import DECISIONS, IMAGES, SUGGESTIONS
from trapline_survey.snapshot import Snapshot
from trapline_train.storage.checksums import file_digest

__all__ = ["read_images", "take_in_rows", "take_in_table"]


def take_in_table(survey: Path, snapshot: Snapshot) -> None:
    """Read the survey's images.csv, unless the log is known to cover these very bytes."""
    if not (path := survey / IMAGES).exists():
        return
    pending, digest = baselines.read_pending_state(survey), file_digest(path)
    is_replaced = pending is not None and pending.table_digest != digest
    if not is_replaced and edited_files.is_covered_by_log(path, Store(survey / DECISIONS)):
        return
    annotation_log = Ledger(survey, snapshot)
    try:
        _apply_file(path, annotation_log, pending is not None)
    except TraplineError as error:
        raise TraplineError(f"{error} Correct the table, or move it out of the survey.") from None
    edited_files.mark_as_taken_in(path)
    if pending := baselines.read_pending_state(survey):
        baselines.write_pending_state(survey, pending._replace(table_digest=digest))


def take_in_rows(path: Path, cells: pd.DataFrame, annotation_log: Ledger) -> None:
    """Take in a table that has no baseline: a colleague's, or one of survey format version 1."""
    if "revision" in cells.attrs["absent"]:  # Its times may differ by a clock correction.
        cells.attrs["absent"].add(DATETIME)
    table = _select_known_images(_build_table(path, cells, None, annotation_log))
    recovery.recover_actions(table, annotation_log)
    _store_edits(table, annotation_log)


def _apply_file(path: Path, annotation_log: Ledger, has_pending_edits: bool) -> None:
    survey, cells = path.parent, read_images(path)
    is_unedited = not has_pending_edits and edited_files.is_as_written(path)
    absent = cells.attrs["absent"]
    if (
        "revision" in absent
        and edited_files.is_taken_in(path)
        and annotation_log.decided.last_action_id
    ):
        return  # A table of format version 1, which its migration has read.
    baseline = None if is_unedited else baselines.read_baseline(survey)
    has_changed_predictions = (
        annotation_log.decided.checked.any() or (survey / SUGGESTIONS).exists()
    )
    if baseline is None and has_changed_predictions and {"revision", "model_label"} <= absent:
        raise TraplineError(
            f"{path} has lost its columns 'revision' and 'model_label', which tell your edits "
            "from the model's guesses."
        )
    cells = _restore_headings(path, cells, baseline, annotation_log.decided)
    table, recovered_count = _build_table(path, cells, baseline, annotation_log), 0
    source = cells
    if baseline is not None:
        is_derived = baselines.mark_members(cells["revision"], baseline["revision"])
        if (is_derived | cells["revision"].eq("")).all():
            source = baseline
            # The baseline also has the rows, columns and values that the user has removed.
            original = _build_table(path, baseline, None, annotation_log)
            recovered_count += _recover_rows(original, annotation_log)
    elif not is_unedited:
        baselines.warn_of_unread_columns(path, cells)
    if recovered_count := recovered_count + _recover_rows(table, annotation_log):
        log.warning(
            "%s lacked decisions for %d images. They are recovered from %s.",
            survey / DECISIONS,
            recovered_count,
            path.name,
        )
    if not is_unedited:
        table, decided = _select_known_images(table), annotation_log.decided
        if baseline is not None:
            table = _drop_earlier_predictions(table)
        start_action = baselines.start_pending_state(
            survey, source["revision"], decided.last_action_id
        )
        is_repeated = start_action < decided.last_action_id
        _store_edits(
            table,
            annotation_log,
            PendingEdits(table, decided, start_action) if is_repeated else None,
        )


def _restore_headings(
    path: Path, cells: pd.DataFrame, baseline: pd.DataFrame | None, decided: Decided
) -> pd.DataFrame:
    field_names = [*decided.user_field_names]
    if baseline is not None:
        field_names += [name for name in list_user_columns(baseline) if baseline[name].ne("").any()]
    matches = match_headings(list_user_columns(cells), field_names)
    for heading, name in matches.items():
        log.warning("%s: the column %r is read as %r, and keeps that name.", path, heading, name)
    return cells.rename(columns=matches)


def _recover_rows(table: ImagesTable, annotation_log: Ledger) -> int:
    is_known = table.written["row"].ge(0)
    if (is_unplaced := ~is_known & recovery.mark_lost_rows(table, annotation_log)).any():
        copy_path = shutil.copyfile(table.path, edited_files.find_backup_path(table.path))
        log.warning(
            "Only %s has the decisions for %s, which are not in the survey now. It is kept as %s: "
            "pass that to `trapline import-labels` when they are back.",
            table.path,
            name_some(table.cells["file_name"][is_unplaced]),
            copy_path.name,
        )
    return recovery.recover_actions(table.select_rows(is_known), annotation_log)


def _build_table(
    path: Path, cells: pd.DataFrame, baseline: pd.DataFrame | None, annotation_log: Ledger
) -> ImagesTable:
    """Validate `cells`, and find each row's image and written state."""
    absent = frozenset(cells.attrs["absent"])
    cells = cells[~(cells["file_name"].duplicated(keep=False) & _mark_repeats(path, cells))].copy()
    written = revisions.decode_revisions(path, cells["revision"])
    is_blank, has_label = written["is_blank"], pd.Series("label" not in absent, cells.index)
    if baseline is not None:
        baselines.check_rows(path, cells, baseline)
        aligned = baselines.align_baseline(baseline, cells)
        # A row without a revision is compared with the last written one.
        written = revisions.decode_revisions(
            path, cells["revision"].mask(is_blank, aligned["revision"])
        )
        baselines.check_read_only_columns(path, cells, written, aligned)
        latest = revisions.decode_revisions(path, aligned["revision"])
        has_same_labels = ~latest["is_blank"] & written["labels"].eq(latest["labels"])
        has_label |= has_same_labels
        for name in ("label", "other_labels", "note", "checked_by"):
            cells[name] = restore_reformatted(cells[name], aligned[name])
        for name in absent & {"label", "other_labels"}:
            cells[name] = aligned[name].where(has_same_labels, "")
    if not has_label.all():
        raise TraplineError(f"{path} has lost its column 'label'.")
    written["row"] = _find_rows(cells, written, annotation_log.snapshot)
    if written["is_blank"].any():
        _fill_blank_revisions(cells, written, absent, annotation_log.decided)
    written["is_blank"] = is_blank
    if "other_labels" in absent:
        cells["other_labels"] = _infer_other_labels(cells, written, annotation_log.decided)
    table = ImagesTable(path, cells, written, absent)
    mark_label_edits(
        table
    )  # Raises for an invalid count or checked cell, before anything is stored.
    table = recovery.resolve_legacy_collisions(table, annotation_log)
    # A row without a revision cannot show that its author knew of any decision.
    known_actions = table.written["action"].mask(is_blank, 0)
    if baseline is not None:
        # Until the table is written again, a later edit of it replaces an earlier one.
        other_actions = table.align_image_values(
            _find_actions_outside_table(annotation_log.decided)
        )
        is_latest = cells["revision"].eq(aligned["revision"]) & known_actions.ge(other_actions)
        latest_actions = known_actions.clip(lower=annotation_log.decided.last_action_id)
        known_actions = known_actions.mask(is_latest & ~is_blank, latest_actions)
    return replace(table, written=table.written.assign(known_action=known_actions))


def _find_actions_outside_table(decided: Decided) -> np.ndarray:
    tables = (
        table[table["made_in"].ne(IMAGES)] for table in (decided.entries, decided.field_entries)
    )
    actions = np.maximum(*(revisions.find_last_actions(decided, entries) for entries in tables))
    return revisions.reduce_to_sequences(decided, actions)


def _mark_repeats(path: Path, cells: pd.DataFrame) -> pd.Series:
    """Mark exact copies of earlier rows. Raise TraplineError for differing rows of one file."""
    shared = cells[cells["file_name"].duplicated(keep=False)]
    is_repeat = shared.duplicated()
    if (is_conflict := shared["file_name"].duplicated() & ~is_repeat).any():
        row = is_conflict.idxmax()
        raise TraplineError(
            f"{path}, row {row}: file_name {cells['file_name'][row]!r} is in an earlier row too. "
            "Give an image one row, with several species written like `fox (2) + hare`."
        )
    return is_repeat.reindex(cells.index, fill_value=False)


def _find_rows(cells: pd.DataFrame, written: pd.DataFrame, snapshot: Snapshot) -> np.ndarray:
    """Return each row's image, or -1 if the survey has no such file or it has other contents."""
    rows = np.asarray(snapshot.find_rows(cells["file_name"]))
    mask = np.where(written["is_legacy"], 0xFFFF, 0xFFFF_FFFF)
    # An image that could not be read has the hash 0.
    is_same = written["photo"].eq(0).to_numpy() | (snapshot.photos["picture"].to_numpy()[rows] == 0)
    for _, content_hashes in snapshot.photos.filter(["picture", "tail_hash"]).items():
        is_same |= (revisions.truncate_content_hashes(content_hashes)[rows] & mask) == written[
            "photo"
        ].to_numpy()
    return np.where(is_same, rows, -1)


def _fill_blank_revisions(
    cells: pd.DataFrame, written: pd.DataFrame, absent: frozenset[str], decided: Decided
) -> None:
    """Fill in `written` for rows with no revision and no baseline, from the model's label."""
    is_blank, photos = written["is_blank"], decided.snapshot.photos
    rows, cells = written["row"][is_blank], cells[is_blank]
    if "model_label" in absent:
        labels = map_distinct(photos["label"], decided.spelling).take(rows).set_axis(cells.index)
    else:
        labels = cells["model_label"]
    original = cells.assign(label=labels)
    written.loc[is_blank, "labels"] = revisions.hash_labels(original)
    written.loc[is_blank, "seconds"] = revisions.convert_to_seconds(photos["datetime"].take(rows))
    # Such a row cannot show that its count is not an estimate, unless it is otherwise edited.
    table = ImagesTable(Path(IMAGES), cells, written[is_blank], absent)
    is_entered = (table.has_new_labels | table.is_checked) & cells["count_from"].isin(
        ["", "person"]
    )
    is_entered &= ~(table.has_new_labels & map_distinct(cells["label"], label_kind).eq(EMPTY))
    counts = table.counts.mask(is_entered).fillna(revisions.NO_COUNT)
    written.loc[is_blank, "count"] = counts.astype(np.int64)


def _infer_other_labels(cells: pd.DataFrame, written: pd.DataFrame, decided: Decided) -> pd.Series:
    """Find the values of a deleted `other_labels` column that give the written hashes."""
    further = (write_labels(dict(list(answer.items())[1:])) for answer in decided.answers)
    candidates = {*further, *map(decided.spelling, decided.snapshot.chances), *decided.labels}
    is_unexplained = written["labels"].ne(revisions.hash_labels(cells))
    values_by_hash = {
        (label, revisions.hash_label_cells(label, value)): value
        for label in cells["label"][is_unexplained].unique()
        for value in candidates
    }
    keys = zip(cells["label"][is_unexplained], written["labels"][is_unexplained], strict=True)
    values = [values_by_hash.get(key, "") for key in keys]
    return cells["other_labels"].mask(
        is_unexplained, pd.Series(values, cells.index[is_unexplained], "str")
    )


def _select_known_images(table: ImagesTable) -> ImagesTable:
    is_unknown, cells = table.written["row"].lt(0), table.cells
    if is_unknown.any():
        is_edited = mark_label_edits(table) | table.mark_new_text("note", "note")
        for name in list_user_columns(cells):
            is_edited |= table.mark_new_field(name)
        if (is_dropped := is_unknown & (is_edited | table.written["is_blank"])).any():
            log.warning(
                "%s has edits that are not taken, as the survey now has other photos or none under "
                "their file_name: %s.",
                table.path,
                name_some(cells["file_name"][is_dropped]),
            )
    return table.select_rows(~is_unknown)


def _fill_legacy_revisions(table: ImagesTable, decided: Decided) -> ImagesTable:
    """A format-2 revision has no time and no author. The survey's current ones stand in."""
    written = table.written
    if not (is_legacy := written["is_legacy"]).any():
        return table
    seconds = table.align_image_values(
        revisions.convert_to_seconds(decided.snapshot.photos["datetime"])
    )
    authors = table.align_image_values(decided.column("made_by")).where(table.was_checked, "")
    is_current = written["action"].ge(table.align_image_values(decided.revisions))
    is_current &= table.align_image_values(decided.checked)
    authors = authors.where(is_current | ~table.was_checked, table.cells["checked_by"])
    written = written.assign(
        seconds=written["seconds"].mask(is_legacy, seconds),
        author=written["author"].mask(is_legacy, revisions.hash_words(authors)),
    )
    return replace(table, written=written)


def _drop_earlier_predictions(table: ImagesTable) -> ImagesTable:
    """Without a revision, a label or count that an earlier table had is not evidence of an edit."""
    written, survey = table.written.copy(), table.path.parent
    is_unconfirmed = written["is_blank"] & (table.was_checked | ~table.is_checked)
    if not is_unconfirmed.any():
        return table
    labels = pd.Series(revisions.hash_labels(table.cells), written.index)
    is_dropped = pd.Series(False, written.index)
    for name, values in (("labels", labels), ("count", table.counts.fillna(written["count"]))):
        is_earlier = is_unconfirmed & values.ne(written[name])
        is_earlier &= baselines.mark_previously_written(survey, written["photo"], values)
        written[name] = written[name].mask(is_earlier, values.astype(np.int64))
        is_dropped |= is_earlier
    if is_dropped.any():
        log.warning(
            "%s has no revision, and has the label or count of an earlier table for %s. They are "
            "not taken as edits; enter them in the new table.",
            table.path,
            name_some(table.cells["file_name"][is_dropped]),
        )
    return replace(table, written=written)


def _store_edits(
    table: ImagesTable, annotation_log: Ledger, pending_edits: PendingEdits | None = None
) -> None:
    decided = pending_edits.original if pending_edits else annotation_log.decided
    table = _fill_legacy_revisions(table, decided)
    decisions, outdated_rows = build_decisions(table, decided)
    field_edits, more_outdated_rows = build_field_edits(table, decided)
    if pending_edits:
        decisions, field_edits = pending_edits.compute_changes(decisions, field_edits)
    annotation_log.add(Author(table.path.name), decisions, field_edits)
    if decisions or field_edits:
        log.info(
            "Took in the edits to %s: decisions for %d photos, and %d other cells.",
            table.path,
            len(decisions),
            len(field_edits),
        )
    if rows := sorted({*outdated_rows, *more_outdated_rows}):
        log.warning(
            "%s is older than the decisions about %s, or lacks their revision, so its edits to "
            "them are not taken.",
            table.path,
            name_some(annotation_log.snapshot.photos["file_name"][rows]),
        )
