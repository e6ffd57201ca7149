"""The lasting flag "may show a person", and which images may be shared.

Evidence for one image flags its whole sequence. Flags are only ever added to people.sqlite; the
field `shows_person`, a person's explicit yes or no, overrules them for one image.
"""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from trapline.arrays import Flags
from trapline.data.detection_matching import match_files
from trapline.data.detections import PERSON_DETECTED, read_detections
from trapline.data.labels import PERSON, label_kind
from trapline.system.console import log
from trapline_schema.errors import TraplineError, name_some
from trapline_survey.decisions.ledger import NO, SHOWS_PERSON, YES, Decided
from trapline_survey.decisions.placing import IDENTITY, Placer, match_unique
from trapline_survey.folder import SUGGESTIONS
from trapline_survey.learning.guesses import Guesses
from trapline_survey.person_evidence import (
    MAYBE,
    PROBABILITY_THRESHOLD,
    Evidence,
    EvidenceMasks,
    collect_label_evidence,
    collect_refit_evidence,
    collect_snapshot_evidence,
    collect_table_evidence,
    encode_evidence,
    is_person_or_vehicle,
    mark_person_labels,
    mark_screened_images,
)
from trapline_survey.snapshot import Snapshot

if TYPE_CHECKING:
    from trapline_survey.decisions.imported_names import NameResolver

FLAGS_FILE, FORMAT_VERSION = "people.sqlite", 1
_COLUMN_TYPES = {"file_name": "str", "picture": "int64", "taken": "int64", "evidence": "uint8"}
_SCHEMA = """
CREATE TABLE IF NOT EXISTS flags (
    file_name TEXT, picture INTEGER, taken INTEGER, evidence INTEGER,
    PRIMARY KEY (file_name, picture, taken, evidence)
) WITHOUT ROWID
"""


@dataclass(frozen=True)
class PersonStatus:
    """Arrays with an element for each image.

    `is_confirmed` and `is_denied` are the field `shows_person`. `is_unscreened` marks unflagged
    images that no person has checked and in which nothing could have found a person.
    """

    is_confirmed: Flags
    is_denied: Flags
    is_flagged: Flags
    is_unscreened: Flags

    def format_cells(self) -> pd.Series:
        """The column `shows_person` of images.csv."""
        cases = [self.is_confirmed, self.is_denied, self.is_flagged]
        return pd.Series(pd.array(["", YES, NO, MAYBE], "str").take(np.select(cases, [1, 2, 3])))

    def mark_withheld(self, with_people: bool = False, with_unchecked: bool = False) -> Flags:
        if with_people:
            return np.zeros_like(self.is_flagged)
        return self.is_flagged if with_unchecked else self.is_flagged | self.is_unscreened

    def describe_withheld(self, is_withheld: Flags, options: tuple[str, str] = ("", "")) -> str:
        """Count `is_withheld` by cause. `options` include flagged and unscreened images."""
        flagged_hint, unscreened_hint = (option and f", or pass {option}" for option in options)
        sentences = []
        if flagged_count := (is_withheld & self.is_flagged).sum():
            sentences.append(
                f"{flagged_count:,} that may show people were left out. To include them, set "
                f"{SHOWS_PERSON} to {NO}{flagged_hint}."
            )
        if unscreened_count := (is_withheld & self.is_unscreened).sum():
            sentences.append(
                f"{unscreened_count:,} that are unchecked were left out, because no detector or "
                "model has screened them for people. To include them, check them, or give "
                f"`trapline predict` --detections{unscreened_hint}."
            )
        return " ".join(sentences)


class PersonFlags:
    """The `evidence` for each image of `snapshot`. Without a `directory`, nothing is stored."""

    def __init__(self, directory: Path | None, snapshot: Snapshot) -> None:
        self._path, self._snapshot = directory / FLAGS_FILE if directory else None, snapshot
        # The evidence that is stored under each image's current identity.
        self._saved = np.zeros(len(snapshot.photos), np.uint8)
        self.evidence = np.zeros_like(self._saved)
        self._is_initialized = False
        self.add_evidence(collect_snapshot_evidence(snapshot))
        if directory is None:
            return
        if (stored := _read_flags(directory / FLAGS_FILE)) is None:
            self.add_evidence(collect_table_evidence(directory, snapshot))
            self._add_stored_suggestions(directory)
            return
        self._is_initialized = True
        if len(stored):
            self._add_stored_flags(stored)

    def add_evidence(self, evidence: EvidenceMasks) -> None:
        by_sequence = np.bitwise_or.reduceat(self.evidence | evidence, self._snapshot.edges[:-1])
        self.evidence = by_sequence[self._snapshot.bursts]

    def save(self) -> None:
        rows = np.flatnonzero(self.evidence & ~self._saved)
        if self._path and (len(rows) or not self._is_initialized):
            images = self._snapshot.photos[IDENTITY].take(rows)
            _insert_flags(self._path, images.assign(evidence=self.evidence[rows]))
            self._saved, self._is_initialized = self.evidence, True

    def _add_stored_flags(self, stored: pd.DataFrame) -> None:
        photos = self._snapshot.photos
        candidates = photos.loc[photos["picture"].isin(stored["picture"]), IDENTITY]
        # Every copy of a flagged image is flagged, whichever of them a decision would go to.
        copies = candidates.reset_index(names="row").merge(
            stored[stored["picture"].ne(0)].reset_index(names="entry"),
            on=["picture", "taken"],
            suffixes=("", "_stored"),
        )
        evidence = np.zeros_like(self._saved)
        np.bitwise_or.at(evidence, copies["row"].to_numpy(), copies["evidence"].to_numpy())
        current = copies[copies["file_name"].eq(copies["file_name_stored"])]
        np.bitwise_or.at(self._saved, current["row"].to_numpy(), current["evidence"].to_numpy())
        if len(others := stored.drop(current["entry"])):
            rows = Placer(photos).place(others)
            np.bitwise_or.at(evidence, rows.to_numpy(), others["evidence"].to_numpy()[rows.index])
        self.add_evidence(evidence)

    def _add_stored_suggestions(self, directory: Path) -> None:
        """Later imports are recorded by `flag_imported_people`."""
        if not (directory / SUGGESTIONS).exists():
            return
        table = pd.read_parquet(directory / SUGGESTIONS)
        table = table[
            mark_person_labels(table["label"]) & table["confidence"].gt(PROBABILITY_THRESHOLD)
        ]
        if len(table):
            self.add_imported(Placer(self._snapshot.photos).place(table))

    def add_imported(self, rows: pd.Series) -> None:
        self.add_evidence(encode_evidence(self._snapshot.photos.index.isin(rows), Evidence.IMPORT))


def assess_people(directory: Path | None, decided: Decided, guesses: Guesses) -> PersonStatus:
    """Store all current evidence in `directory`, and return the status of each image."""
    flags = PersonFlags(directory, decided.snapshot)
    flags.add_evidence(
        collect_label_evidence(decided) | collect_refit_evidence(decided.snapshot, guesses)
    )
    flags.save()
    status = compute_person_status(flags.evidence, decided)
    if (is_contradicted := status.is_flagged & status.is_denied).any():
        log.warning(
            "These images have shows_person=no but are checked as a person, so they stay "
            "withheld until the label is changed: %s.",
            name_some(decided.snapshot.photos["file_name"][is_contradicted]),
        )
    return status


def compute_person_status(evidence: EvidenceMasks, decided: Decided) -> PersonStatus:
    snapshot = decided.snapshot
    is_confirmed, is_denied = np.zeros((2, len(evidence)), bool)
    if (values := decided.fields.get(SHOWS_PERSON)) is not None:
        is_confirmed[values.index], is_denied[values.index] = values.eq(YES), values.eq(NO)
    has_person_label = np.array([PERSON in map(label_kind, labels) for labels in decided.answers])
    has_evidence = (evidence > 0) | snapshot.in_any_photo(is_confirmed)[snapshot.bursts]
    is_flagged = (has_evidence & ~is_denied) | has_person_label[decided.codes]
    is_screened = mark_screened_images(snapshot) | decided.checked | is_denied
    return PersonStatus(is_confirmed, is_denied, is_flagged, ~is_flagged & ~is_screened)


def list_flagged_files(directory: Path, decided: Decided) -> pd.Series:
    flags = PersonFlags(directory, decided.snapshot)
    flags.add_evidence(collect_label_evidence(decided))
    is_flagged = compute_person_status(flags.evidence, decided).is_flagged
    return decided.snapshot.photos["file_name"][is_flagged]


def flag_imported_people(
    directory: Path, snapshot: Snapshot, path: Path, rows: pd.DataFrame, resolver: NameResolver
) -> None:
    """Flag the images in the `rows` of `path`, also those whose label the import will not keep."""
    rows = rows[~rows["by_model"] | rows["confidence"].gt(PROBABILITY_THRESHOLD)]
    cells = [
        cell
        for cell in rows["label"].dropna().unique()
        if any(map(is_person_or_vehicle, resolver.resolve_cell(cell)[0]))
    ]
    flags = PersonFlags(directory, snapshot)
    flags.add_imported(rows["row"][rows["label"].isin(cells)])
    if path.suffix.lower() == ".json":
        flags.add_imported(_find_detected_people(path, snapshot))
    flags.save()


def _find_detected_people(path: Path, snapshot: Snapshot) -> pd.Series:
    """Return the rows of the images in which the detections file `path` may have a person."""
    try:
        records, _ = read_detections(path, for_survey=True)
    except TraplineError as error:
        log.warning("Boxes of people were not read, and set no flag: %s", error)
        return pd.Series(dtype=int)
    paths, rows = snapshot.list_files()
    matches = match_files(paths, records["file"])
    return pd.Series(rows)[np.isin(matches, np.flatnonzero(records[PERSON_DETECTED]))]


def read_flag_identities(directory: Path) -> pd.DataFrame | None:
    stored = _read_flags(directory / FLAGS_FILE)
    return None if stored is None else stored[IDENTITY]


def rekey_flags(directory: Path, old_photos: pd.DataFrame, new_photos: pd.DataFrame) -> None:
    """Store the flags of each row of `old_photos` under the identity of that of `new_photos`."""
    if (stored := _read_flags(directory / FLAGS_FILE)) is not None and len(stored):
        rows = match_unique(stored, old_photos, IDENTITY)
        evidence = stored["evidence"].to_numpy()[rows.index]
        images = new_photos[IDENTITY].take(rows)
        _insert_flags(directory / FLAGS_FILE, images.assign(evidence=evidence))


@contextmanager
def _open_database(path: Path) -> Iterator[sqlite3.Connection]:
    try:
        with closing(sqlite3.connect(path, timeout=60)) as database, database:
            yield database
    except sqlite3.Error as error:
        raise TraplineError(
            f"Cannot read or write {path}: {error}. If the file is damaged, delete it; the flags "
            "are then recovered from the column shows_person of images.csv."
        ) from None


def _read_flags(path: Path) -> pd.DataFrame | None:
    """Return None if no `_insert_flags` has completed on `path`."""
    if not path.exists():
        return None
    with _open_database(path) as database:
        (version,) = database.execute("PRAGMA user_version").fetchone()
        if version > FORMAT_VERSION:
            raise TraplineError(f"{path} has format version {version}. Upgrade trapline.")
        if not version:
            return None
        rows = database.execute(f"SELECT {', '.join(_COLUMN_TYPES)} FROM flags").fetchall()
    table = pd.DataFrame(rows, columns=list(_COLUMN_TYPES)).astype(_COLUMN_TYPES)
    return table.assign(taken=table["taken"].to_numpy().view("datetime64[us]"))


def _insert_flags(path: Path, flags: pd.DataFrame) -> None:
    flags = flags.assign(taken=flags["taken"].to_numpy("datetime64[us]").view(np.int64))
    rows = zip(*(flags[name].tolist() for name in _COLUMN_TYPES), strict=True)
    with _open_database(path) as database:
        database.execute("BEGIN IMMEDIATE")
        database.execute(_SCHEMA)
        database.executemany("INSERT OR IGNORE INTO flags VALUES (?, ?, ?, ?)", rows)
        database.execute(f"PRAGMA user_version = {FORMAT_VERSION}")
