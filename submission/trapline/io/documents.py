"""Reading JSON a record at a time, so that a file of several gigabytes fits in memory.

The standard decoder does the parsing: it needs no further package, and it accepts the bare NaN
that real COCO Camera Traps files hold.
"""

import json
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, TextIO

import pandas as pd

from trapline_schema.documents import Records
from trapline_schema.errors import TraplineError

MAX_RECORD_CHARACTERS = 64_000_000
_BLOCK = 1 << 20
_CHUNK_RECORDS = 20_000
_NONE = (None,) * 4
_NEXT = re.compile(r"\s*(\S)")


class _Scanner:
    def __init__(self, file: TextIO) -> None:
        self._file, self._text, self._at, self._lines_passed = file, "", 0, 0
        self._decode = json.JSONDecoder().raw_decode

    def _read_more(self) -> bool:
        more = self._file.read(max(_BLOCK, len(self._text) - self._at))
        if more:
            self._lines_passed += self._text.count("\n", 0, self._at)
            self._text, self._at = self._text[self._at :] + more, 0
        return bool(more)

    def _fault(self, cause: str, at: int) -> ValueError:
        line = self._lines_passed + self._text.count("\n", 0, at) + 1
        return ValueError(f"{cause}, line {line}")

    def peek(self) -> str:
        while not (found := _NEXT.match(self._text, self._at)):
            self._at = len(self._text)
            if not self._read_more():
                return ""
        self._at = found.start(1)
        return found[1]

    def take(self, allowed: str) -> str:
        found = self.peek()
        if not found or found not in allowed:
            expected = " or ".join(allowed)
            raise self._fault(f"expected {expected} but found {found or 'the end'}", self._at)
        self._at += 1
        return found

    def value(self) -> Any:
        self.peek()
        while True:
            try:
                value, end = self._decode(self._text, self._at)
            except json.JSONDecodeError as error:
                if len(self._text) - self._at > MAX_RECORD_CHARACTERS:
                    limit = f"or a record past the limit of {MAX_RECORD_CHARACTERS:,} characters"
                    raise self._fault(f"{error.msg}, {limit}", error.pos) from None
                if not self._read_more():
                    raise self._fault(error.msg, error.pos) from None
            else:
                # A number may go on in the next block.
                if len(self._text) - end > 32 or not self._read_more():
                    self._at = end
                    return value

    def members(self, brackets: str) -> Iterator[None]:
        """Pause before each member of an object or array."""
        self.take(brackets[0])
        if self.peek() == brackets[1]:
            self.take(brackets[1])
            return
        yield
        while self.take("," + brackets[1]) == ",":
            yield

    def end(self) -> None:
        if self.peek():
            raise self._fault("there is more text after the end", self._at)


def stream_document(path: Path) -> Iterator[tuple[str, Any]]:
    """Yield the top-level object's (key, value) pairs; an array gives one pair per element."""
    try:
        with path.open(encoding="utf-8-sig") as file:
            scanner = _Scanner(file)
            for _ in scanner.members("{}"):
                key = str(scanner.value())
                scanner.take(":")
                for _ in scanner.members("[]") if scanner.peek() == "[" else [None]:
                    yield key, scanner.value()
            scanner.end()
    except UnicodeError:
        raise TraplineError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
    except RecursionError:
        raise TraplineError(f"{path} is nested past the limit of Python's JSON decoder.") from None
    except ValueError as error:
        raise TraplineError(f"{path} is not a valid JSON object: {error}.") from None


class RecordTable:
    """Collects one array's records as text columns, indexed from 1."""

    def __init__(self, path: Path, schema: Records) -> None:
        self._path, self._schema = path, schema
        self._pending: list[dict[str, Any]] = []
        self._chunks: list[pd.DataFrame] = []
        self.count = 0

    def add(self, record: Any) -> None:
        self.count += 1
        if not isinstance(record, dict):
            raise self.fault(self.count, f"expected an object, not {record!r:.60}")
        self._pending.append(record)
        if len(self._pending) == _CHUNK_RECORDS:
            self._flush()

    def fault(self, number: int, cause: str) -> TraplineError:
        return TraplineError(f"{self._path}, record {number} of {self._schema.key!r}: {cause}.")

    def table(self) -> pd.DataFrame:
        self._flush()
        table = pd.concat(self._chunks, ignore_index=True)
        table.index += 1
        for name in self._schema.required:
            if (blank := table[name].eq("")).any():
                raise self.fault(blank.idxmax(), f"it has no {name}")
        return table

    def _flush(self) -> None:
        columns = {}
        for name in self._schema.required + self._schema.optional:
            values = (record.get(name, "") for record in self._pending)
            columns[name] = [value if type(value) is str else as_text(value) for value in values]
        chunk = pd.DataFrame(columns, dtype="str")
        for name in self._schema.numbers:
            chunk[name] = _as_numbers([record.get(name) for record in self._pending])
        for name in self._schema.rectangles:
            lists = (record.get(name) for record in self._pending)
            rectangles = [
                each if type(each) is list and len(each) == 4 else _NONE for each in lists
            ]
            for at, edge in enumerate(("x", "y", "width", "height")):
                chunk[f"{name}_{edge}"] = _as_numbers([each[at] for each in rectangles])
        self._chunks.append(chunk)
        self._pending = []


def _as_numbers(values: list[Any]) -> pd.Series:
    return pd.to_numeric(pd.Series(values, dtype=object), errors="coerce").astype("float32")


def as_text(value: Any) -> str:
    """A JSON value as text, so that 7, 7.0 and "7" are one id, and null and NaN are none."""
    if value is None or value != value:
        return ""
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)


def read_records(
    path: Path, schemas: Sequence[Records], required: bool = True
) -> list[pd.DataFrame]:
    tables = {schema.key: RecordTable(path, schema) for schema in schemas}
    for key, record in stream_document(path):
        if key in tables:
            tables[key].add(record)
    for key, table in tables.items():
        if required and not table.count:
            raise TraplineError(f"{path} has no {key!r}.")
    return [table.table() for table in tables.values()]
