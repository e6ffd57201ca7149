"""Importing other programs' labels: a person's as decisions, and a model's as suggestions."""

from collections import defaultdict
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from trapline.data.detection_matching import NO_RECORD, match_files
from trapline.data.labels import UNKNOWN, label_kind
from trapline.io.documents import as_text, stream_document
from trapline.io.files import atomic_path
from trapline.system.console import log
from trapline_schema.errors import TraplineError, name_some
from trapline_survey.columns import map_distinct
from trapline_survey.decisions.images_table import read_images
from trapline_survey.decisions.imported_names import NameResolver
from trapline_survey.decisions.label_tables import DEFAULT_CONFIDENCE, read_label_table
from trapline_survey.decisions.ledger import Decided, Ledger, spread_over_burst
from trapline_survey.decisions.merging import (
    LOG_SUFFIX,
    is_survey_table,
    list_label_cells,
    merge_decisions,
    merge_notes,
    read_other_log,
    read_other_table,
)
from trapline_survey.decisions.placing import IDENTITY
from trapline_survey.decisions.store import Author, Decision, Labels
from trapline_survey.folder import SUGGESTIONS
from trapline_survey.person_flags import flag_imported_people
from trapline_survey.snapshot import Snapshot
from trapline_train.datasets.source import Source


def import_labels(
    survey: Path, ledger: Ledger, source: Source, by_model: bool, name: str | None
) -> str:
    """Import a CSV, a JSON file or a log, and say what came of it. JSON is always a model's."""
    path, snapshot = source.path, ledger.snapshot
    suffix = path.suffix.lower()
    if suffix == LOG_SUFFIX and (by_model or source.columns):
        raise TraplineError(f"--by-model and --column apply to a table, and not to {path}.")
    is_plain_table = suffix not in (".json", LOG_SUFFIX) and not (by_model or source.columns)
    if suffix == LOG_SUFFIX or (is_plain_table and is_survey_table(path)):
        return _import_survey(survey, ledger, path, name)
    if suffix == ".json":
        rows = _read_classifications(path).assign(by_model=True)
    else:
        rows = read_label_table(replace(source, images=snapshot.folder), by_model)
    rows = _with_photos(path, rows, snapshot)
    resolver, messages = NameResolver(ledger.decided), []
    flag_imported_people(survey, snapshot, path, rows, resolver)
    model_rows, person_rows = rows[rows["by_model"]], rows[~rows["by_model"]]
    suggestions = _select_suggestions(model_rows, resolver, snapshot)
    if len(person_rows):
        decisions = _build_decisions(person_rows, model_rows["row"], resolver, ledger.decided)
        messages.append(_store_decisions(decisions, ledger, Author(path.name, name)))
    if len(model_rows):
        merged = pd.concat([read_suggestions(survey), suggestions])
        merged = merged.drop_duplicates(["file_name", "picture"], keep="last")
        with atomic_path(survey / SUGGESTIONS) as temporary_path:
            merged.to_parquet(temporary_path, index=False)
        messages.append(
            f"Took a model's or unverified labels of {len(suggestions):,} photos as suggestions."
        )
    resolver.log_unmatched_names(path)
    return " ".join(messages)


def _import_survey(survey: Path, ledger: Ledger, path: Path, name: str | None) -> str:
    snapshot, resolver = ledger.snapshot, NameResolver(ledger.decided)
    if path.suffix.lower() == LOG_SUFFIX:
        other = read_other_log(path, snapshot)
    else:
        cells = read_images(path)
        rows = _with_photos(
            path, cells[["file_name"]].rename(columns={"file_name": "name"}), snapshot
        )["row"]
        cells = cells.loc[rows.index]
        # The other survey may have had another root directory.
        own_names = snapshot.photos["file_name"].take(rows).set_axis(rows.index)
        is_own_name = snapshot.find_rows(cells["file_name"]) == rows
        is_kept = is_own_name | ~rows.duplicated()
        cells["file_name"] = cells["file_name"].where(is_own_name, own_names)
        other = read_other_table(path, cells[is_kept], snapshot)
    label_rows = list_label_cells(other).assign(by_model=False, confidence=1.0)
    flag_imported_people(survey, snapshot, path, label_rows, resolver)
    message = merge_decisions(other, ledger, resolver, Author(path.name, name))
    resolver.log_unmatched_names(path)
    return message


def read_suggestions(survey: Path) -> pd.DataFrame | None:
    if not (survey / SUGGESTIONS).exists():
        return None
    suggestions = pd.read_parquet(survey / SUGGESTIONS)
    # An earlier release stored other programs' words for doubt, such as `undefined`.
    is_label = map_distinct(suggestions["label"], label_kind).ne(UNKNOWN)
    return suggestions[is_label].reset_index(drop=True)


def _with_photos(path: Path, rows: pd.DataFrame, snapshot: Snapshot) -> pd.DataFrame:
    """Give each row the `row` of its photo."""
    names, (paths, photo_rows) = rows["name"].unique(), snapshot.list_files()
    matches = pd.Series(match_files(paths, names), photo_rows)
    matches = matches[matches.ne(NO_RECORD)].drop_duplicates()
    found = rows["name"].map(pd.Series(matches.index, names[matches.to_numpy()]))
    if found.isna().all():
        raise TraplineError(
            f"{path} labels none of the survey's photos, or cannot tell them apart. It has "
            f"{name_some(names, 2) or 'no labels'}; the photos are "
            f"{name_some(snapshot.photos['file_name'][:2])}."
        )
    if found.hasnans:
        strays = rows["name"][found.isna()].unique()
        log.warning("%s labels photos that the survey lacks: %s.", path, name_some(strays))
    return rows[found.notna()].assign(row=found.dropna().astype(int))


def _select_suggestions(
    rows: pd.DataFrame, resolver: NameResolver, snapshot: Snapshot
) -> pd.DataFrame:
    """Each photo's identity with its most confident label. Doubt is no suggestion."""

    def resolve_first_label(cell: str) -> str | None:
        labels, _ = resolver.resolve_cell(cell)
        return next((label for label in labels if label != UNKNOWN), None)

    rows = rows.assign(label=map_distinct(rows["label"], resolve_first_label))
    best = rows.dropna(subset="label").sort_values("confidence").drop_duplicates("row", keep="last")
    photos = snapshot.photos[IDENTITY].take(best["row"])
    return photos.assign(label=best["label"].array, confidence=best["confidence"].array)


def _build_decisions(
    rows: pd.DataFrame, unverified_rows: pd.Series, resolver: NameResolver, decided: Decided
) -> list[Decision]:
    """A decision per photo. It extends to its sequence, unless that has an unverified photo."""
    bursts = decided.snapshot.bursts
    partly_verified = set(bursts[unverified_rows[~unverified_rows.isin(rows["row"])]].tolist())
    by_burst: dict[int, list[Decision]] = defaultdict(list)
    decisions = []
    for decision in _merge_rows_by_photo(rows, resolver, decided):
        if not decision.labels:
            if decision.note != decided.of(decision.row).note:
                decisions.append(decision)
        elif bursts[decision.row] in partly_verified:
            decisions.append(decision._replace(one_photo=True))
        else:
            by_burst[bursts[decision.row]].append(decision)
    by_row = {decision.row: decision for decision in decisions}
    for burst_decisions in by_burst.values():
        for decision in spread_over_burst(decided, burst_decisions):
            note = by_row.get(decision.row, decision).note
            by_row[decision.row] = decision._replace(note=note)
    return list(by_row.values())


def _merge_rows_by_photo(
    rows: pd.DataFrame, resolver: NameResolver, decided: Decided
) -> list[Decision]:
    """One observer's rows of a species add up, as adults and young do. Of two observers' totals,
    the higher is taken.
    """
    totals: dict[tuple[int, str, str], int] = defaultdict(int)
    notes: dict[int, list[str]] = defaultdict(list)
    columns = (rows[name].tolist() for name in ("row", "observer", "label", "count", "note"))
    for row, observer, cell, row_count, note in zip(*columns, strict=True):
        labels, replaced_names = resolver.resolve_cell(cell)
        for index, (label, count) in enumerate(labels.items()):
            totals[row, observer, label] += count or (0 if index else row_count)
        notes[row] += [note, *(f"Imported as {name!r}" for name in replaced_names)]
    labels_by_row: dict[int, Labels] = defaultdict(dict)
    for (row, _, label), total in totals.items():
        labels_by_row[row][label] = max(labels_by_row[row].get(label) or 0, total) or None
    return [
        Decision(row, labels_by_row[row], merge_notes(decided.of(row).note, row_notes))
        for row, row_notes in notes.items()
    ]


def _store_decisions(decisions: list[Decision], ledger: Ledger, author: Author) -> str:
    """A file does not say when it was made, so it never overrules a decision."""
    new_decisions = [decision for decision in decisions if not ledger.decided.checked[decision.row]]
    ledger.add(author, new_decisions)
    labelled_count = sum(bool(decision.labels) for decision in new_decisions)
    message = f"Took decisions for {labelled_count:,} photos."
    if note_count := len(new_decisions) - labelled_count:
        message += f" Took notes alone for {note_count:,}."
    if skipped_count := len(decisions) - len(new_decisions):
        message += f" {skipped_count:,} were checked already, and are as they were."
    return message


def _read_classifications(path: Path) -> pd.DataFrame:
    """A row for each guess in SpeciesNet's output, or in MegaDetector's `classifications`."""
    found: list[tuple[str, str, float]] = []
    categories: dict[str, Any] = {}
    try:
        for key, value in stream_document(path):
            if key == "classification_categories":
                categories = dict(value)
            elif key == "predictions" and value.get("prediction"):
                score = value.get("prediction_score", DEFAULT_CONFIDENCE)
                found.append((value["filepath"], value["prediction"], float(score)))
            elif key == "images":
                # A box that was rejected as a repeat has a negative confidence.
                boxes = (box for box in value.get("detections") or () if float(box["conf"]) > 0)
                guesses = (guess for box in boxes for guess in box.get("classifications") or ())
                found += [(value["file"], as_text(each[0]), float(each[1])) for each in guesses]
    except (AttributeError, KeyError, IndexError, TypeError, ValueError) as error:
        raise TraplineError(
            f"{path} is neither SpeciesNet's output nor MegaDetector's: a record after "
            f"{len(found):,} labels lacks a part ({error})."
        ) from None
    rows = pd.DataFrame(found, columns=["name", "label", "confidence"]).astype({"name": "str"})
    names = {label: str(categories.get(label, label)) for label in rows["label"].unique()}
    rows = rows.assign(label=rows["label"].map(names).astype("str"))
    return rows[rows["label"].str.strip().ne("") & rows["confidence"].between(0, 1)]
