"""What stands of a survey's decisions, for each of its present photos."""

import json
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd

from trapline.arrays import Flags, Indices
from trapline.data.labels import EMPTY, UNKNOWN, label_key, label_kind, label_name
from trapline_schema.errors import TraplineError
from trapline_survey.decisions.placing import IDENTITY, Placer
from trapline_survey.decisions.store import (
    PAGE,
    Author,
    Decision,
    FieldEdit,
    Labels,
    LogUpdate,
    Rename,
    RenameRecord,
    Store,
    build_field_table,
    entries_table,
)
from trapline_survey.folder import DECISIONS
from trapline_survey.snapshot import Snapshot

MOST_ANIMALS, LONGEST_LABEL, LONGEST_NOTE = 100_000, 200, 10_000
# The reserved fields. Any other field is a column that a user added to images.csv.
DATETIME = "datetime"  # YYYY-MM-DD HH:MM:SS, in place of the file's time
CHECKED_BY = "checked_by"  # in place of the decision's author
SHOWS_PERSON = "shows_person"  # YES or NO
RESERVED_FIELDS = (DATETIME, CHECKED_BY, SHOWS_PERSON)
YES, NO = "yes", "no"


class Spelling:
    """Gives each label one spelling: the model's, else the first that was used.

    Every word for nothing is `empty`, and every word for doubt is `unknown`.
    """

    def __init__(self, labels: Iterable[str], renames: Sequence[Rename]) -> None:
        self._first = {label_key(label): label for label in labels}
        self._renames = renames

    def __call__(self, text: str, made_in_action: float = 0) -> str:
        """The label for `text` today. Only renames that came after its action apply to it."""
        label = self._first.setdefault(label_key(text), text)
        for action, old, new in self._renames:
            is_renamed = label_key(label) == label_key(old) and action > made_in_action
            # A label that is the new name, written another way, is respelled whenever it was used.
            if is_renamed or label_key(label) == label_key(new):
                label = new
        return _normalize_non_species(label)


def _normalize_non_species(label: str) -> str:
    kind = label_kind(label)
    return kind if kind in (EMPTY, UNKNOWN) else label


@dataclass(frozen=True)
class Decided:
    """Arrays with a row for each photo: its place in `answers`, whose first is empty, and in
    `entries` (or -1), and the number of the last action that touched it.

    `entries` and `field_entries` are sorted by action, and include the undone ones, which are the
    keys of `undone_by`.
    """

    snapshot: Snapshot
    spelling: Spelling
    answers: list[Labels]
    codes: Indices
    entries: pd.DataFrame
    latest: Indices
    revisions: Indices
    field_entries: pd.DataFrame
    undone_by: dict[int, int]
    renames: list[RenameRecord]
    last_action_id: int

    @cached_property
    def checked(self) -> Flags:
        return np.asarray(self.codes > 0)

    @cached_property
    def checked_bursts(self) -> Flags:
        """Those with a decision for every usable photo."""
        in_any = self.snapshot.in_any_photo
        return in_any(self.checked) & ~in_any(self.snapshot.usable & ~self.checked)

    @cached_property
    def burst_revisions(self) -> Indices:
        return np.asarray(np.maximum.reduceat(self.revisions, self.snapshot.edges[:-1]))

    @cached_property
    def labels(self) -> list[str]:
        used = (self.answers[code] for code in np.flatnonzero(np.bincount(self.codes)))
        return list(dict.fromkeys(label for answer in used for label in answer))

    @cached_property
    def known_keys(self) -> set[str]:
        """The keys of the labels that the model or a person has used."""
        return {label_key(label) for label in (*self.snapshot.chances, *self.labels)}

    def of(self, row: int) -> Decision:
        if (entry := self.latest[row]) < 0:
            return Decision(row, {})
        note, one_photo = (self.entries[name].iat[entry] for name in ("note", "one_photo"))
        return Decision(row, self.answers[self.codes[row]], note, bool(one_photo))

    def column(self, name: str) -> pd.Series:
        """The `note`, `made_by` or `made_at` of each photo's decision."""
        return pd.Series(self.entries[name].array.take(self.latest, allow_fill=True)).fillna("")

    @cached_property
    def fields(self) -> dict[str, pd.Series]:
        """Each field's values by row, for the images where it is set."""
        entries = self.field_entries
        entries = entries[~entries["action"].isin(self.undone_by)]
        entries = entries.drop_duplicates(["name", "row"], keep="last")
        values = entries[entries["value"].ne("")].set_index("row")
        return {str(name): group["value"] for name, group in values.groupby("name", sort=False)}

    @cached_property
    def user_field_names(self) -> list[str]:
        return [name for name in self.fields if name not in RESERVED_FIELDS]

    def get_authors(self) -> pd.Series:
        """Return the `checked_by` of every image."""
        authors, overrides = (
            self.column("made_by").where(self.checked, ""),
            self.get_field(CHECKED_BY),
        )
        return overrides.str.strip().where(overrides.ne(""), authors)

    def get_field(self, name: str) -> pd.Series:
        """Return the field's value for every image, or "" where it is unset."""
        values = self.fields.get(name, pd.Series(dtype="str"))
        return values.reindex(self.snapshot.photos.index, fill_value="")

    def present(self, labels: pd.Index) -> Flags:
        """Which of `labels` people saw in each burst. One with anything in it is not empty."""
        rows = np.flatnonzero(self.checked)
        of_answers = np.array([labels.isin(list(answer)) for answer in self.answers])
        photos, columns = np.nonzero(of_answers[self.codes[rows]])
        present = np.zeros((len(self.snapshot.chances), len(labels)), bool)
        present[self.snapshot.bursts[rows[photos]], columns] = True
        if EMPTY in labels:
            not_empty = np.array([bool(answer.keys() - {EMPTY}) for answer in self.answers])
            with_something = self.snapshot.in_any_photo(not_empty[self.codes])
            present[with_something, labels.get_loc(EMPTY)] = False
        return present


class Ledger:
    """A survey's store, read against one snapshot. `decided` is as of the last `refresh`."""

    def __init__(self, survey: Path, snapshot: Snapshot) -> None:
        self.store, self.snapshot = Store(survey / DECISIONS), snapshot
        self._entries, self._field_entries = _build_empty_tables()
        self._entry_position = self._field_position = 0
        self._changes: tuple[dict[int, int], list[RenameRecord]] | None = None
        # The photos that decisions were made about, and that the survey no longer has.
        self.astray: set[str] = set()
        self.refresh()

    @cached_property
    def placer(self) -> Placer:
        return Placer(self.snapshot.photos)

    def add(
        self, author: Author, decisions: Sequence[Decision], field_edits: Sequence[FieldEdit] = ()
    ) -> None:
        """Store `decisions` and `field_edits` as one action.

        A decision on the review page has a new author, so it unsets the `checked_by` field.
        """
        decisions = [self._keep_author_of_labels(decision) for decision in decisions]
        if author.place.startswith(PAGE) and CHECKED_BY in self.decided.fields:
            rows = [each.row for each in decisions if each.checked_at is None]
            rows = self.decided.fields[CHECKED_BY].index.intersection(rows).tolist()
            field_edits = [*(FieldEdit(row, CHECKED_BY, "") for row in rows), *field_edits]
        if decisions or field_edits:
            self.store.add(author, self.snapshot.photos, decisions, field_edits)
            self.refresh()

    def _keep_author_of_labels(self, decision: Decision) -> Decision:
        """Editing only the note does not change who checked the image, or when."""
        decided = self.decided
        if not decided.checked[decision.row] or decision.checked_at is not None:
            return decision
        previous = decided.of(decision.row)
        if previous.labels != decision.labels or previous.note == decision.note:
            return decision
        index = decided.latest[decision.row]
        author, time = (decided.entries[name].iat[index] for name in ("made_by", "made_at"))
        return decision._replace(checked_by=author, checked_at=time)

    def bursts_of(self, action: int) -> list[int]:
        tables = self.decided.entries, self.decided.field_entries
        rows = np.concatenate([table["row"][table["action"].eq(action)] for table in tables])
        return list(dict.fromkeys(self.snapshot.bursts[rows].tolist()))

    def refresh(self) -> None:
        """Read what this or another process has stored since."""
        update = self.store.read(self._entry_position, self._field_position)
        changes = update.undone_by, update.renames
        if not (update.entries or update.field_entries) and changes == self._changes:
            return
        self._changes = changes
        if update.entries:
            table = entries_table(update.entries)
            self._entry_position = int(table["position"].iat[-1])
            self._entries = self._place_entries(table, self._entries)
        if update.field_entries:
            table = build_field_table(update.field_entries)
            self._field_position = int(table["position"].iat[-1])
            self._field_entries = self._place_entries(table, self._field_entries)
        self.decided = _replay(self.snapshot, self._entries, self._field_entries, update)

    def _place_entries(self, new: pd.DataFrame, previous: pd.DataFrame) -> pd.DataFrame:
        """Append `new` to `previous`, with each image's `row` in place of its identity."""
        rows = self.placer.place(new)
        self.astray |= set(new["file_name"].drop(rows.index))
        placed = _attach_rows(new, rows)
        entries = pd.concat([previous, placed], ignore_index=True)
        if entries["action"].is_monotonic_increasing:
            return entries
        return entries.sort_values("action", kind="stable", ignore_index=True)


def _attach_rows(entries: pd.DataFrame, rows: pd.Series) -> pd.DataFrame:
    return entries.drop(columns=IDENTITY).loc[rows.index].assign(row=rows.to_numpy())


def _build_empty_tables() -> tuple[pd.DataFrame, pd.DataFrame]:
    rows = pd.Series(dtype=np.intp)
    return _attach_rows(entries_table([]), rows), _attach_rows(build_field_table([]), rows)


def apply_corrected_times(decided: Decided) -> Decided:
    """Put the `datetime` field in place of the snapshot's times. Sequences stay as they are."""
    if (values := decided.fields.get(DATETIME)) is None:
        return decided
    photos = decided.snapshot.photos.copy()
    photos.loc[values.index, "datetime"] = pd.to_datetime(values, format="ISO8601")
    photos.loc[values.index, "time_fault"] = ""
    return replace(decided, snapshot=replace(decided.snapshot, photos=photos))


def exclude_entries(decided: Decided, is_entry: Flags, is_field_entry: Flags) -> Decided:
    """Replay the log without the marked rows of `entries` and `field_entries`."""
    tables = decided.entries[~is_entry], decided.field_entries[~is_field_entry]
    entries, field_entries = (table.reset_index(drop=True) for table in tables)
    update = LogUpdate([], [], decided.undone_by, decided.renames, decided.last_action_id)
    return _replay(decided.snapshot, entries, field_entries, update)


def nothing_decided(snapshot: Snapshot) -> Decided:
    return _replay(snapshot, *_build_empty_tables(), LogUpdate([], [], {}, [], 0))


def _replay(
    snapshot: Snapshot, entries: pd.DataFrame, field_entries: pd.DataFrame, update: LogUpdate
) -> Decided:
    renames = [(each.action, each.old, each.new) for each in update.renames if not each.undone_by]
    rows, actions = entries["row"].to_numpy(), entries["action"].to_numpy()
    revisions, latest = np.zeros(len(snapshot.photos), np.intp), np.full(len(snapshot.photos), -1)
    np.maximum.at(revisions, rows, actions)
    standing = np.flatnonzero(~entries["action"].isin(update.undone_by))
    np.maximum.at(latest, rows[standing], standing)
    # Entries read alike if they have the same text, and come before the same renames.
    spelling, renamed_at = Spelling(snapshot.chances, renames), [0, *(each[0] for each in renames)]
    text_codes, texts = entries["labels"].factorize()
    eras = np.searchsorted(renamed_at, entries["spelled_at"], "right") - 1
    kinds, distinct = pd.factorize((text_codes * len(renamed_at) + eras)[standing])
    answers: list[Labels] = [{}]
    for text, era in (divmod(each, len(renamed_at)) for each in distinct):
        answers.append(_respelled(json.loads(texts[text]), spelling, renamed_at[era]))
    of_kinds = np.array([at if answer else 0 for at, answer in enumerate(answers)])
    codes = np.zeros(len(entries) + 1, np.intp)  # The last is for photos without an entry.
    codes[standing] = of_kinds[kinds + 1]
    log_state = field_entries, update.undone_by, update.renames, update.last_action_id
    return Decided(
        snapshot, spelling, answers, codes[latest], entries, latest, revisions, *log_state
    )


def _respelled(labels: Labels, spelling: Spelling, action: int) -> Labels:
    """The same answer in today's names. The counts of species that were merged add up."""
    merged: Labels = {}
    for text, count in labels.items():
        label = spelling(text, action)
        merged[label] = (merged.get(label) or 0) + (count or 0) or None
    return {label: n for label, n in merged.items() if label != EMPTY} or dict.fromkeys(merged)


def clean_label(text: str) -> str:
    """A label from what a person typed. `unsure` is `unknown`."""
    text = " ".join(re.sub(r"[\0-\x1f]", " ", text).split())
    if not 0 < len(text) <= LONGEST_LABEL:
        raise TraplineError(f"A label must have from 1 to {LONGEST_LABEL} characters.")
    return _normalize_non_species(label_name(text))


def for_the_burst(decided: Decided, burst: int, labels: Labels) -> list[Decision]:
    """A decision for each usable photo, except those that have one that was made for them alone."""
    snapshot = decided.snapshot
    rows = [row for row in snapshot.rows_of(burst) if snapshot.usable[row]]
    shared = [row for row in rows if not (decided.checked[row] and decided.of(row).one_photo)]
    return [Decision(row, labels) for row in shared or rows or snapshot.rows_of(burst)]


def spread_over_burst(decided: Decided, own: Sequence[Decision]) -> list[Decision]:
    """Apply what a table says of some photos of one burst to all of it, if those rows agree."""
    if len({frozenset(map(label_key, each.labels)) for each in own}) > 1:
        return [each._replace(one_photo=True) for each in own]
    if all(decided.checked[each.row] and decided.of(each.row).one_photo for each in own):
        return [each._replace(one_photo=True) for each in own]
    most = max(own, key=lambda each: sum(filter(None, each.labels.values())))
    by_row = {
        each.row: each._replace(note=decided.of(each.row).note)
        for each in for_the_burst(decided, decided.snapshot.bursts[most.row], most.labels)
    }
    for each in own:
        by_row[each.row] = each if any(each.labels.values()) else each._replace(labels=most.labels)
    return list(by_row.values())
