"""The `revision` column of images.csv: each row's state at the time it was written.

It distinguishes edits from written values, orders an old copy of the table against the log, and
holds the parts of a decision that no other column has. A cell is `s`, a base64 `_RECORD`, a pair of
name and value hashes for each user field that is set, and any renames of the row's label.
"""

import base64
import enum
import json
import re
import zlib
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from trapline.arrays import Indices
from trapline.data.labels import label_key
from trapline_schema.errors import TraplineError
from trapline_survey.columns import map_distinct
from trapline_survey.decisions.ledger import CHECKED_BY, DATETIME, NO, SHOWS_PERSON, YES, Decided
from trapline_survey.decisions.store import RenameRecord

# The columns that a user cannot edit. The first describe the file, and the second are results.
SOURCE_COLUMNS = ("camera", "station", "seq_id", "status")
RESULT_COLUMNS = (
    *("event_id", "confidence", "needs_review", "reason", "review_order", "random_sample"),
    *("model_label", "count_from", "time_from", "checked_at"),
)
MAYBE = "maybe"
PERSON_CELLS = ("", MAYBE, YES, NO)
NO_COUNT = -1

# 42 bytes, a multiple of 3, so that the base64 of an array splits evenly into cells.
_RECORD = np.dtype(
    [
        ("action", ">i8"),  # the last that affected the row's sequence
        ("seconds", ">i8"),  # `datetime`, since 1970
        ("count", ">i4"),
        ("flags", "u1"),
        ("person", "u1"),  # index in PERSON_CELLS
        *((name, ">u4") for name in ("photo", "labels", "note", "author")),
        *((name, ">u2") for name in ("source_digest", "result_digest")),
    ]
)
_RECORD_LENGTH = _RECORD.itemsize // 3 * 4
_PATTERN = (
    rf"^s(?P<record>[\w-]{{{_RECORD_LENGTH}}})(?P<fields>(?:\.[0-9a-f]{{16}})*)"
    r"(?P<renames>(?:~[\w=-]+)?)$"
)
# The cells of survey format version 2.
_LEGACY_PATTERN = (
    r"^r(?P<action>\d{1,15})-(?P<photo>[0-9a-f]{4})(?P<labels>[0-9a-f]{8})(?P<note>[0-9a-f]{8})"
    r"(?P<checked>[cu])(?P<count>\d{0,9})$"
)
_NUMBER = re.compile(r"\d+([.,]\d*)?(e\+?\d\d?)?")


class Flag(enum.IntFlag):
    CHECKED = 1
    ONE_PHOTO = 2
    COUNTED = 4  # A person gave the count.
    TIME_FIELD = 8
    AUTHOR_FIELD = 16


def has_flag(revisions: pd.DataFrame, flag: Flag) -> pd.Series:
    return (revisions["flags"] & flag.value).ne(0)


def find_last_actions(decided: Decided, entries: pd.DataFrame) -> Indices:
    """Return for each image the last action that made or undid one of `entries`, or 0."""
    undone_by = entries["action"].map(decided.undone_by).fillna(0).to_numpy(np.intp)
    actions = np.zeros(len(decided.codes), np.intp)
    np.maximum.at(actions, entries["row"].to_numpy(), np.maximum(entries["action"], undone_by))
    return actions


def reduce_to_sequences(decided: Decided, actions: Indices) -> Indices:
    """Replace each image's value in `actions` with the maximum of its sequence."""
    snapshot = decided.snapshot
    return np.asarray(np.maximum.reduceat(actions, snapshot.edges[:-1])[snapshot.bursts])


def encode_revisions(images: pd.DataFrame, decided: Decided) -> pd.Series:
    """Build the cells for `images`, which has a row for each image of `decided.snapshot`."""
    records = np.zeros(len(images), _RECORD)
    tables = decided.entries, decided.field_entries
    actions = np.maximum(*(find_last_actions(decided, entries) for entries in tables))
    records["action"] = reduce_to_sequences(decided, actions)
    records["seconds"] = convert_to_seconds(images["datetime"])
    records["count"] = images["count"].fillna(NO_COUNT)
    flags = {
        Flag.CHECKED: decided.checked,
        Flag.ONE_PHOTO: np.append(decided.entries["one_photo"], False)[decided.latest],
        Flag.COUNTED: images["count_from"].eq("person"),
        Flag.TIME_FIELD: decided.get_field(DATETIME).ne(""),
        Flag.AUTHOR_FIELD: decided.get_field(CHECKED_BY).ne(""),
    }
    records["flags"] = sum(flag.value * np.asarray(is_set) for flag, is_set in flags.items())
    records["person"] = pd.Index(PERSON_CELLS).get_indexer(images[SHOWS_PERSON])
    records["photo"] = truncate_content_hashes(decided.snapshot.photos["picture"])
    records["labels"], records["note"] = hash_labels(images), hash_words(images["note"])
    records["author"] = hash_words(images["checked_by"])
    records["source_digest"] = _hash_rows(images.filter(SOURCE_COLUMNS))
    records["result_digest"] = _hash_rows(images.filter(RESULT_COLUMNS).round({"confidence": 2}))
    encoded = np.frombuffer(base64.urlsafe_b64encode(records.tobytes()), f"S{_RECORD_LENGTH}")
    cells = "s" + pd.Series(pa.array(encoded).cast(pa.string()), images.index, "str")
    for name in sorted(decided.user_field_names):
        cells += encode_field(name, decided.get_field(name))
    if decided.renames:
        cells += _encode_renames(images["label"], decided.renames)
    return cells


def decode_revisions(path: Path, cells: pd.Series) -> pd.DataFrame:
    """Return the values of `_RECORD`, with `fields`, `renames`, `is_legacy` and `is_blank`."""
    parts, legacy = extract_groups(cells, _PATTERN), extract_groups(cells, _LEGACY_PATTERN)
    is_current, is_legacy = parts["record"].notna(), legacy["action"].notna()
    if (is_invalid := cells.ne("") & ~is_current & ~is_legacy).any():
        row = is_invalid.idxmax()
        raise TraplineError(
            f"{path}, row {row}: revision cannot be edited, and {cells[row]!r} is not a written "
            "value. Restore or clear the cell."
        )
    records = np.zeros(len(cells), _RECORD)
    encoded = "".join(parts["record"].dropna().tolist())
    records[is_current] = np.frombuffer(base64.urlsafe_b64decode(encoded), _RECORD)
    legacy = legacy[is_legacy]
    for name, base in (("action", 10), ("photo", 16), ("labels", 16), ("note", 16)):
        records[name][is_legacy] = _map_to_integers(legacy[name], partial(int, base=base))
    records["count"][~is_current] = NO_COUNT
    records["count"][is_legacy] = pd.to_numeric(legacy["count"]).fillna(NO_COUNT)
    records["flags"][is_legacy] = legacy["checked"].eq("c") * Flag.CHECKED.value
    columns = {name: records[name].astype(np.int64) for name in _RECORD.names or ()}
    return pd.DataFrame(columns, cells.index).assign(
        fields=parts["fields"].fillna(""),
        renames=parts["renames"].fillna(""),
        is_legacy=is_legacy,
        is_blank=cells.eq(""),
    )


def extract_groups(texts: pd.Series, pattern: str) -> pd.DataFrame:
    """As `Series.str.extract`, but vectorised. An unused group of a match is ""."""
    matches = pa.table({"": pc.extract_regex(pa.array(texts, pa.large_string()), pattern)})
    groups = matches.flatten().to_pandas().astype("str").set_axis(texts.index)
    return groups.rename(columns=lambda name: name.removeprefix("."))


def encode_field(name: str, values: pd.Series) -> pd.Series:
    """Return the part of a revision that stands for each of `values`; "" for a blank one."""
    prefix = _format_field_prefix(name)
    return map_distinct(values, lambda value: value and f"{prefix}{_hash_text(value):08x}")


def select_field(revisions: pd.DataFrame, name: str) -> pd.Series:
    """Return what `encode_field` gave for `name` when the rows were written."""
    pattern = f"(?P<field>{re.escape(_format_field_prefix(name))}.{{8}})"
    return extract_groups(revisions["fields"], pattern)["field"].fillna("")


def _format_field_prefix(name: str) -> str:
    return f".{_hash_text(name):08x}"


def _encode_renames(labels: pd.Series, renames: list[RenameRecord]) -> pd.Series:
    """Rows have the renames of their label. The first has all, as a label may be in no row."""

    def encode_records(selected: list[RenameRecord]) -> str:
        return "~" + base64.urlsafe_b64encode(json.dumps(selected).encode()).decode()

    def encode_for_label(label: str) -> str:
        selected = [rename for rename in renames if label_key(label) in map(label_key, rename[1:3])]
        return encode_records(selected) if selected else ""

    cells = map_distinct(labels, encode_for_label).fillna("")
    cells.iloc[0] = encode_records(renames)
    return cells


def decode_renames(path: Path, revisions: pd.DataFrame) -> list[RenameRecord]:
    try:
        documents = map(base64.urlsafe_b64decode, filter(None, revisions["renames"].unique()))
        return sorted({RenameRecord(*rename) for text in documents for rename in json.loads(text)})
    except ValueError, TypeError:
        raise TraplineError(f"{path}: the end of a cell in revision is damaged.") from None


def convert_to_seconds(times: pd.Series) -> Indices:
    return np.asarray(times.to_numpy("M8[s]").view(np.int64))


def convert_to_times(seconds: pd.Series) -> pd.Series:
    return pd.Series(seconds.to_numpy(np.int64).view("M8[s]"), seconds.index)


def truncate_content_hashes(content_hashes: pd.Series) -> Indices:
    return np.asarray(content_hashes.to_numpy(np.int64) & 0xFFFF_FFFF)


def hash_labels(table: pd.DataFrame) -> Indices:
    texts = table["label"].fillna("") + "\0" + table["other_labels"]
    return _map_to_integers(texts, lambda text: hash_label_cells(*text.split("\0", 1)))


def hash_label_cells(label: str, other_labels: str) -> int:
    return _hash_words([label_key(label), label_key(other_labels)])


def hash_words(texts: pd.Series) -> Indices:
    return _map_to_integers(texts, lambda text: _hash_words(text.split()))


def _hash_words(words: list[str]) -> int:
    """Hash numbers by value, as a spreadsheet saves the label 007 as 7."""
    words = [repr(float(w.replace(",", "."))) if _NUMBER.fullmatch(w) else w for w in words]
    return _hash_text(" ".join(words))


def _hash_text(text: str) -> int:
    return zlib.crc32(text.encode())


def _map_to_integers(texts: pd.Series, convert: Callable[[str], int]) -> Indices:
    codes, distinct = texts.factorize()
    return np.asarray(np.array([*map(convert, distinct.tolist())], np.int64)[codes])


def _hash_rows(table: pd.DataFrame) -> Indices:
    return np.asarray(pd.util.hash_pandas_object(table, index=False).to_numpy() & 0xFFFF)
