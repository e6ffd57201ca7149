"""The file of decisions: a log in SQLite, from which nothing is ever deleted.

An action's id is its time in microseconds since 1970. A log that is restored from a backup thus
never reuses the id of a lost action, and a recovered action sorts where it was. Format version 1
numbered actions from 1; they keep their ids.
"""

import getpass
import json
import os
import sqlite3
import time
from collections.abc import Collection, Iterator, Sequence
from contextlib import closing, contextmanager
from datetime import datetime
from pathlib import Path, PurePath
from typing import Any, NamedTuple
from urllib.parse import quote

import numpy as np
import pandas as pd

from trapline_schema.errors import TraplineError
from trapline_survey.decisions.placing import IDENTITY

# How the place of an action that was made on the review page starts. No file's name does so.
PAGE = "page/"
_UNDO_ORIGIN, _RECOVERED_ORIGIN = "undo/", "recovered/"
# The statements at index N convert format version N to N + 1.
_MIGRATIONS = (
    (
        """CREATE TABLE actions (
    id INTEGER PRIMARY KEY, made_at TEXT, made_by TEXT, made_in TEXT, undone_at TEXT
)""",
        """CREATE TABLE decisions (
    action INTEGER, file_name TEXT, picture INTEGER, taken INTEGER,
    labels TEXT, note TEXT, one_photo INTEGER
)""",
        "CREATE TABLE renames (action INTEGER, old TEXT, new TEXT)",
        "CREATE INDEX by_action ON decisions (action)",
        "CREATE INDEX undone ON actions (id) WHERE undone_at IS NOT NULL",
        "CREATE INDEX unidentified ON decisions (file_name) WHERE picture = 0",
    ),
    (
        "ALTER TABLE actions ADD COLUMN undone_by INTEGER",
        "ALTER TABLE actions ADD COLUMN is_recovered INTEGER NOT NULL DEFAULT 0",
        # NULL in these three stands for the action's own author, time and id.
        "ALTER TABLE decisions ADD COLUMN checked_by TEXT",
        "ALTER TABLE decisions ADD COLUMN checked_at TEXT",
        "ALTER TABLE decisions ADD COLUMN spelled_at INTEGER",
        """CREATE TABLE fields (
    action INTEGER, file_name TEXT, picture INTEGER, taken INTEGER, name TEXT, value TEXT
)""",
    ),
)
FORMAT_VERSION = len(_MIGRATIONS)
# The tables that have the IDENTITY columns.
_IMAGE_TABLES = ("decisions", "fields")
_COMMON_TYPES = {
    "position": "int64",
    "action": "int64",
    "file_name": "str",
    "picture": "int64",
    "taken": "int64",
}
_ENTRY_TYPES = _COMMON_TYPES | {
    "labels": "str",
    "note": "str",
    "one_photo": "bool",
    "made_at": "str",
    "made_by": "str",
    "made_in": "str",
    "spelled_at": "int64",
    "is_recovered": "bool",
}
_FIELD_TYPES = _COMMON_TYPES | {"name": "str", "value": "str", "made_in": "str"}
_SELECT_ENTRIES = """
SELECT decisions.rowid, action, file_name, picture, taken, labels, note, one_photo,
    ifnull(checked_at, made_at), ifnull(checked_by, made_by), made_in, ifnull(spelled_at, action),
    is_recovered
FROM decisions JOIN actions ON id = action WHERE decisions.rowid > ? ORDER BY decisions.rowid
"""

# Each label that is present, with how many of it if that was said. With none, a photo is unchecked.
Labels = dict[str, int | None]
# The action that made it, the old label and the new.
Rename = tuple[int, str, str]


class Decision(NamedTuple):
    """What a person says of the photo at `row`. It was made for `one_photo`, or for its burst.

    `checked_by` and `checked_at` default to the author and the time of the action.
    """

    row: int
    labels: Labels
    note: str = ""
    one_photo: bool = False
    checked_by: str | None = None
    checked_at: str | None = None


class FieldEdit(NamedTuple):
    """Sets the field `name` of the image at `row`. An empty `value` unsets it."""

    row: int
    name: str
    value: str


class RenameRecord(NamedTuple):
    """`undone_by` is the id of the action that undid it, or 0 while it is in effect."""

    action: int
    old: str
    new: str
    undone_by: int = 0


class RecoveredAction(NamedTuple):
    """A lost action, as images.csv recorded its result."""

    id: int
    decisions: list[Decision]
    field_edits: list[FieldEdit]


class LogUpdate(NamedTuple):
    """New rows of the log, all of its renames, and the id that undid each undone action."""

    entries: list[Any]
    field_entries: list[Any]
    undone_by: dict[int, int]
    renames: list[RenameRecord]
    last_action_id: int


class Author(NamedTuple):
    """Who decides, and where: in a table, in an imported file, or in one tab of the page."""

    place: str
    name: str | None = None


def build_sqlite_uri(absolute_path: PurePath, mode: str) -> str:
    """SQLite rejects the host that `Path.as_uri` gives a UNC path, so the authority stays empty."""
    path = quote(os.fsencode(absolute_path.as_posix()), safe="/:")
    return f"file:///{path.removeprefix('/')}?mode={mode}"


class Store:
    """Each call is one transaction, and is on disk when it returns. Processes may share a file."""

    def __init__(self, path: Path) -> None:
        self._path = path
        with self._open("rwc") as database:
            if self._read_version(database) < FORMAT_VERSION:
                database.execute("BEGIN IMMEDIATE")
                # Another process may have migrated the file before this one got the lock.
                for statements in _MIGRATIONS[self._read_version(database) :]:
                    for statement in statements:
                        database.execute(statement)
                database.execute(f"PRAGMA user_version = {FORMAT_VERSION}")

    def _read_version(self, database: sqlite3.Connection) -> int:
        (version,) = database.execute("PRAGMA user_version").fetchone()
        if version > FORMAT_VERSION:
            raise TraplineError(f"{self._path} was written by a newer trapline. Upgrade.")
        return int(version)

    @contextmanager
    def _open(self, mode: str = "rw") -> Iterator[sqlite3.Connection]:
        address = build_sqlite_uri(self._path.absolute(), mode)
        try:
            with closing(sqlite3.connect(address, timeout=60, uri=True)) as database, database:
                database.execute("PRAGMA synchronous = EXTRA")
                yield database
        except sqlite3.Error as error:
            raise TraplineError(
                f"The decisions in {self._path} cannot be read or saved: {error}. "
                "Is its disk unplugged or full? If the file is damaged, restore it from a copy, "
                "or move it away: the decisions are then recovered from images.csv."
            ) from None

    def add(
        self,
        author: Author,
        photos: pd.DataFrame,
        decisions: Sequence[Decision],
        field_edits: Sequence[FieldEdit] = (),
    ) -> None:
        """Record `decisions` and `field_edits` for rows of `photos` as one action."""
        with self._open() as database:
            action = _begin(database, author)
            _insert_entries(database, photos, [(action, decisions, field_edits)])

    def recover(
        self,
        photos: pd.DataFrame,
        actions: Sequence[RecoveredAction],
        renames: Sequence[RenameRecord],
    ) -> None:
        """Insert lost `actions` and `renames` under their original ids, in one transaction.

        The labels in `actions` are already spelled as after `renames`.
        """
        insert = "INSERT OR IGNORE INTO actions VALUES (?, ?, '', ?, NULL, NULL, 1)"
        with self._open() as database:
            for action, old, new, undone_by in renames:
                if database.execute(insert, (action, _now(), _RECOVERED_ORIGIN)).rowcount:
                    database.execute("INSERT INTO renames VALUES (?, ?, ?)", (action, old, new))
                if undone_by:
                    database.execute(insert, (undone_by, _now(), _UNDO_ORIGIN))
                    _mark_undone(database, action, undone_by)
            now = _now()
            database.executemany(
                insert,
                ((each.id, now, _RECOVERED_ORIGIN) for each in actions),
            )
            batches = [(each.id, each.decisions, each.field_edits) for each in actions]
            last_rename = max((rename.action for rename in renames), default=0)
            _insert_entries(database, photos, batches, last_rename)

    def rename(self, author: Author, old: str, new: str) -> None:
        with self._open() as database:
            action = _begin(database, author)
            database.execute("INSERT INTO renames VALUES (?, ?, ?)", (action, old, new))

    def undo(self, action: int) -> None:
        with self._open() as database:
            _mark_undone(database, action, _begin(database, Author(_UNDO_ORIGIN)))

    def last_action(self, place: str, or_up_to: int) -> int | None:
        """The latest that stands of those made in `place`, or on a page among the first `or_up_to`.

        One key must not undo a whole table's decisions. Nor does it reach past a recovered
        action: the steps before that one are lost, so they cannot be undone in order.
        """
        query = (
            "SELECT max(id) FROM actions WHERE undone_at IS NULL "
            f"AND (made_in = ? OR id <= ? AND made_in LIKE '{PAGE}%') "
            "AND id > (SELECT ifnull(max(id), 0) FROM actions WHERE is_recovered)"
        )
        with self._open() as database:
            action: int | None = database.execute(query, (place, or_up_to)).fetchone()[0]
        return action

    def modified(self) -> float:
        return self._path.stat().st_mtime

    def count_actions(self) -> int:
        """Return the highest action id, or 0 for an empty log."""
        with self._open() as database:
            return _get_last_id(database)

    def has_action(self, action: int) -> bool:
        with self._open() as database:
            query = database.execute("SELECT 1 FROM actions WHERE id = ?", (action,))
            return query.fetchone() is not None

    def list_action_times(self) -> list[str]:
        with self._open() as database:
            query = database.execute("SELECT DISTINCT made_at FROM actions WHERE NOT is_recovered")
            return [made_at for (made_at,) in query]

    def find_lost_actions(self, actions: Collection[int]) -> set[int]:
        """Return those of `actions` that the log lacks, or has only from a recovery."""
        with self._open() as database:
            query = database.execute("SELECT id FROM actions WHERE NOT is_recovered")
            return set(actions) - {0} - {action for (action,) in query}

    def read(self, entry_position: int, field_position: int) -> LogUpdate:
        """Read the decisions and the fields that were inserted after these positions."""
        with self._open() as database:
            database.execute("BEGIN")
            entries = database.execute(_SELECT_ENTRIES, (entry_position,)).fetchall()
            field_entries = database.execute(
                "SELECT fields.rowid, action, file_name, picture, taken, name, value, made_in "
                "FROM fields JOIN actions ON id = action WHERE fields.rowid > ? ORDER BY 1",
                (field_position,),
            ).fetchall()
            # Format version 1 gave an undo no id of its own.
            undone = "SELECT id, ifnull(undone_by, id) FROM actions WHERE undone_at IS NOT NULL"
            undone_by = dict(database.execute(undone).fetchall())
            query = database.execute("SELECT action, old, new FROM renames ORDER BY action")
            renames = [
                RenameRecord(key, old, new, undone_by.get(key, 0)) for key, old, new in query
            ]
            return LogUpdate(entries, field_entries, undone_by, renames, _get_last_id(database))

    def read_identities(self) -> pd.DataFrame:
        """Return the distinct IDENTITY values of all decisions and fields."""
        columns = ", ".join(IDENTITY)
        query = " UNION ".join(f"SELECT {columns} FROM {table}" for table in _IMAGE_TABLES)
        with self._open() as database:
            rows = database.execute(query).fetchall()
        return _build_table(rows, {name: _COMMON_TYPES[name] for name in IDENTITY})

    def relink(self, old: pd.DataFrame, new: pd.DataFrame) -> None:
        """Replace each identity in `old` with the same row of `new`, in one transaction."""
        pairs = zip(_identities(old), _identities(new), strict=True)
        with self._open() as database:
            database.execute(
                "CREATE TEMP TABLE links (old_name TEXT, old_picture INTEGER, old_taken INTEGER, "
                "new_name, new_picture, new_taken, PRIMARY KEY (old_name, old_picture, old_taken))"
            )
            database.executemany(
                "INSERT OR IGNORE INTO links VALUES (?, ?, ?, ?, ?, ?)",
                (source + target for source, target in pairs),
            )
            for table in _IMAGE_TABLES:
                database.execute(
                    f"UPDATE {table} SET file_name = new_name, picture = new_picture, "
                    "taken = new_taken FROM links "
                    "WHERE (file_name, picture, taken) = (old_name, old_picture, old_taken)"
                )


def entries_table(rows: list[Any]) -> pd.DataFrame:
    """The decisions that `Store.read` gave, as a table."""
    return _build_table(rows, _ENTRY_TYPES)


def build_field_table(rows: list[Any]) -> pd.DataFrame:
    """Convert `LogUpdate.field_entries` to a table."""
    return _build_table(rows, _FIELD_TYPES)


def _build_table(rows: list[Any], dtypes: dict[str, str]) -> pd.DataFrame:
    table = pd.DataFrame(rows, columns=list(dtypes)).astype(dtypes)
    return table.assign(taken=table["taken"].to_numpy().view("datetime64[us]"))


def _insert_entries(
    database: sqlite3.Connection,
    photos: pd.DataFrame,
    batches: Sequence[tuple[int, Sequence[Decision], Sequence[FieldEdit]]],
    last_rename: int = 0,
) -> None:
    """Insert each batch of an action id, its decisions and its field edits."""
    decisions = [(action, each) for action, batch, _ in batches for each in batch]
    identities = _identities(photos[IDENTITY].take([each.row for _, each in decisions]))
    rows = (
        (
            action,
            *identity,
            json.dumps(each.labels, ensure_ascii=False),
            *each[2:],
            last_rename if last_rename > action else None,
        )
        for identity, (action, each) in zip(identities, decisions, strict=True)
    )
    database.executemany("INSERT INTO decisions VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)", rows)
    edits = [(action, each) for action, _, batch in batches for each in batch]
    identities = _identities(photos[IDENTITY].take([each.row for _, each in edits]))
    database.executemany(
        "INSERT INTO fields VALUES (?, ?, ?, ?, ?, ?)",
        (
            (action, *identity, each.name, each.value)
            for identity, (action, each) in zip(identities, edits, strict=True)
        ),
    )


def _identities(photos: pd.DataFrame) -> Iterator[tuple[str, int, int]]:
    times = photos["taken"].to_numpy("datetime64[us]").view(np.int64).tolist()
    return zip(photos["file_name"].tolist(), photos["picture"].tolist(), times, strict=True)


def _begin(database: sqlite3.Connection, author: Author) -> int:
    """Insert an action. Its id exceeds all others even if the system clock has gone back."""
    cursor = database.execute(
        "INSERT INTO actions (id, made_at, made_by, made_in) "
        "SELECT max(ifnull(max(id), 0) + 1, ?), ?, ?, ? FROM actions",
        (time.time_ns() // 1000, _now(), author.name or _user_name(), author.place),
    )
    assert cursor.lastrowid
    return cursor.lastrowid


def _mark_undone(database: sqlite3.Connection, action: int, undone_by: int) -> None:
    database.execute(
        "UPDATE actions SET undone_at = ?, undone_by = ? WHERE id = ? AND undone_at IS NULL",
        (_now(), undone_by, action),
    )


def _get_last_id(database: sqlite3.Connection) -> int:
    return int(database.execute("SELECT ifnull(max(id), 0) FROM actions").fetchone()[0])


def _now() -> str:
    return datetime.now().astimezone().isoformat(timespec="seconds")


def _user_name() -> str:
    try:
        return getpass.getuser()
    except KeyError, OSError:  # A container's user may have no name.
        return ""
