"""Reading a CSV table against its schema, and writing one."""

import csv
import re
import warnings
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from itertools import islice, zip_longest
from pathlib import Path

import numpy as np
import pandas as pd

from trapline.io.files import atomic_path
from trapline.system.console import log
from trapline_schema.errors import TraplineError, name_some
from trapline_schema.tables import Column, Table

MAX_TABLE_BYTES = 20_000_000_000
MAX_COLUMNS = 20_000
_CHUNK_CELLS = 5_000_000
_MOST_TITLE_ROWS = 10
_PROBABILITY = re.compile(r"(?i)([01]?([.,]\d*)?|\d([.,]\d+)?e-\d+|true|false)")
_EXPECTED = {"flag": "0 or 1", "probability": "a number from 0 to 1"}


def read_table(path: Path, schema: Table, named: Mapping[str, str] | None = None) -> pd.DataFrame:
    """Read and validate a CSV, with the schema's column names and the file's row numbers.

    `named` has the user's own headings, by the schema's names, where --column applies.
    """
    header, separator, line = _read_header(path)
    columns = _match_columns(path, header, schema, named)
    text = {at: "str" for at, column in columns.items() if column.kind == "text"}
    with _naming_the_cause(path), warnings.catch_warnings():
        warnings.simplefilter("error", pd.errors.ParserWarning)
        chunks = pd.read_csv(
            path,
            sep=separator,
            encoding="utf-8-sig",
            skiprows=line,
            names=range(len(header)),
            index_col=False,
            dtype=text,
            na_filter=False,
            skip_blank_lines=False,
            skipinitialspace=True,
            low_memory=False,
            chunksize=_CHUNK_CELLS // len(header),
        )
        with chunks:
            parts = [_convert(path, chunk, line + 1, columns, schema) for chunk in chunks]
    if not sum(len(part) for part in parts):
        raise TraplineError(f"{path} has a header but no rows.")
    table = pd.concat(parts)
    for column in schema.columns:
        if column.name not in table:
            table[column.name] = ""
    return _without_repeats(path, table, schema)


def find_table(directory: Path, names: Iterable[str]) -> Path | None:
    """The first of `names` in `directory`, ignoring case, underscores and hyphens."""
    tables = {column_key(path.name): path for path in sorted(directory.glob("[!.]*.[cC][sS][vV]"))}
    return next(filter(None, map(tables.get, map(column_key, names))), None)


def read_header(path: Path) -> list[str]:
    return _read_header(path)[0]


def read_first_record(path: Path) -> dict[str, str]:
    """The cells of the first row under the header, by heading; empty if there is none."""
    rows = [cells for cells, _, _ in islice(_first_rows(path), 2)]
    return dict(zip(*rows, strict=False)) if len(rows) == 2 else {}


def reject_title_rows(path: Path, schema: Table) -> None:
    """Raise TraplineError if a later row looks more like the header of `schema` than the first.

    `read_table` detects that only by a missing column, so not where all columns are optional.
    """
    header = read_header(path)
    match_count = max(len(_find_columns(header, schema, {})), 1)
    for cells, _, line in islice(_first_rows(path), 1, _MOST_TITLE_ROWS):
        if len(_find_columns(cells, schema, {})) > match_count:
            raise TraplineError(f"{path}: {_describe_title(header, line)}")


def id_heading(path: Path) -> str:
    """Which column has the ids, in a table whose others are labels.

    It is `seq_id` or `id`, else the first that holds no probabilities, else the first.
    """
    header, *rows = [cells for cells, _, _ in islice(_first_rows(path), _MOST_TITLE_ROWS)] or [[""]]
    for key in ("seqid", "id"):
        # One that is found further down is under a title, which reading the table will point out.
        for heading in (cell for cells in (header, *rows) for cell in cells):
            if column_key(heading) == key:
                return heading
    columns = [column for column in zip_longest(header, *rows, fillvalue="") if column[0]]
    others = (name for name, *cells in columns if not all(map(_PROBABILITY.fullmatch, cells)))
    return next(others, columns[0][0] if columns else "")


def read_by_id(path: Path, schema: Table) -> pd.DataFrame:
    """Read a table whose key column may have any heading. The key is the index."""
    key, *others = schema.columns
    heading = id_heading(path)
    own = replace(schema, columns=(replace(key, name=heading), *others), key=heading)
    return read_table(path, own).set_index(heading).rename_axis(key.name)


def write_table(path: Path, table: pd.DataFrame, float_format: str | None = None) -> None:
    """Write a CSV for programs, with every value as it is."""
    with atomic_path(path) as draft:
        table.to_csv(draft, index=False, float_format=float_format, lineterminator="\n")


@contextmanager
def _naming_the_cause(path: Path) -> Iterator[None]:
    try:
        yield
    except FileNotFoundError:
        raise TraplineError(f"{path} does not exist.") from None
    except UnicodeError:
        raise TraplineError(f'{path} is not UTF-8 text. Save it as "CSV UTF-8".') from None
    except pd.errors.ParserWarning:
        raise TraplineError(f"{path} has a row with more cells than its header.") from None
    except (pd.errors.ParserError, csv.Error) as error:
        raise TraplineError(f"{path} cannot be read as CSV: {str(error).strip()}") from None


def column_key(heading: str) -> str:
    return re.sub(r"[ _.-]", "", heading.casefold())


def _read_header(path: Path) -> tuple[list[str], str, int]:
    """The first row that is not blank, its separator, and its line number."""
    for row in _first_rows(path):
        return row
    raise TraplineError(f"{path} is empty.")


def _first_rows(path: Path) -> Iterator[tuple[list[str], str, int]]:
    with _naming_the_cause(path), path.open(encoding="utf-8-sig") as file:
        if path.stat().st_size > MAX_TABLE_BYTES:
            raise TraplineError(f"{path} is past the limit of {MAX_TABLE_BYTES:,} bytes.")
        for line, text in enumerate(iter(lambda: file.readline(4_000_000), ""), 1):
            if text.strip(" \t\n,;"):
                separator = max(",;\t|", key=re.sub(r'"[^"]*"', "", text).count)
                if text.count(separator) >= MAX_COLUMNS:
                    raise TraplineError(f"{path} is past the limit of {MAX_COLUMNS:,} columns.")
                cells = next(csv.reader([text], delimiter=separator, skipinitialspace=True))
                yield [cell.strip() for cell in cells], separator, line


def _find_columns(header: list[str], schema: Table, named: Mapping[str, str]) -> dict[int, Column]:
    """The schema's own columns, by their places in `header`."""
    keys = [column_key(heading) for heading in header]
    found: dict[int, Column] = {}
    for column in sorted(schema.columns, key=lambda column: column.name not in named):
        names = [named[column.name]] if column.name in named else (column.name, *column.aliases)
        for name in map(column_key, names):
            if places := [at for at, key in enumerate(keys) if key == name and at not in found]:
                found |= dict.fromkeys(places, column)
                break
    return found


def _match_columns(
    path: Path, header: list[str], schema: Table, named: Mapping[str, str] | None
) -> dict[int, Column]:
    known = [column.name for column in schema.columns]
    if unknown := [name for name in named or () if name not in known]:
        raise TraplineError(f"--column names {name_some(unknown)}; choose from {', '.join(known)}.")
    columns = _find_columns(header, schema, named or {})
    needed = [c for c in schema.columns if c.required or c.name in (named or ())]
    if missing := [column.name for column in needed if column not in columns.values()]:
        raise TraplineError(_explain_missing(path, header, schema, named, missing))
    if schema.labels == "text":
        further = (name or f"column_{index}" for index, name in enumerate(header, 1))
        columns = dict(enumerate(Column(name, required=False) for name in further)) | columns
    elif schema.labels:
        if len(columns) == len([*filter(None, header)]):
            raise TraplineError(f"{path} has no label columns.")
        columns = {
            at: Column(name, schema.labels) for at, name in enumerate(header) if name
        } | columns
    names = pd.Index([column.name for column in columns.values()])
    if names.has_duplicates:
        raise TraplineError(f"{path} has the column {name_some(names[names.duplicated()])} twice.")
    return columns


def _explain_missing(
    path: Path, header: list[str], schema: Table, named: Mapping[str, str] | None, names: list[str]
) -> str:
    wanted = [(named or {}).get(name, name) for name in names]
    fault = f"{path} has no column {name_some(wanted)}."
    for cells, _, line in islice(_first_rows(path), 1, _MOST_TITLE_ROWS):
        found = {column.name for column in _find_columns(cells, schema, named or {}).values()}
        if found.issuperset(names) and len([*filter(None, header)]) <= len(cells):
            return f"{fault} {_describe_title(header, line)}"
    fault += f" Its columns are {name_some(header, 20)}."
    return fault if named is None else f"{fault} Name the one with --column {names[0]}=HEADING."


def _describe_title(title: list[str], header_line: int) -> str:
    return (
        f"Its first row, {name_some(filter(None, title))}, looks like a title. "
        f"Delete what is above line {header_line}, so that the column names come first."
    )


def _convert(
    path: Path, chunk: pd.DataFrame, first_row: int, columns: dict[int, Column], schema: Table
) -> pd.DataFrame:
    chunk.index += first_row
    text = [at for at in chunk if not pd.api.types.is_any_real_numeric_dtype(chunk[at])]
    for at in text:
        chunk[at] = chunk[at].fillna("").astype("str").str.strip()
    if len(text) == chunk.shape[1]:
        chunk = chunk[chunk.ne("").any(axis=1)]
    converted = {}
    for at, column in columns.items():
        cells = chunk[at]
        if column.kind == "text":
            values = cells.mask(cells.isin(schema.blanks), "") if schema.blanks else cells
            valid = values.ne("") | (not column.required)
        else:
            values = cells
            if at in text:
                spelled = cells.str.lower().replace({"true": "1", "false": "0"})
                values = pd.to_numeric(spelled.str.replace(",", "."), errors="coerce")
            numbers = values.to_numpy(np.float64)
            valid = (numbers >= 0) & (numbers <= 1)
            if column.kind == "flag":
                valid &= numbers == numbers.round()
        if not valid.all():
            row = chunk.index[np.argmin(valid)]
            raise TraplineError(
                f"{path}, row {row}: {column.name} should be "
                f"{_EXPECTED.get(column.kind, 'filled in')}, not {str(cells[row])!r}."
            )
        converted[column.name] = values.astype(np.uint8) if column.kind == "flag" else values
    return pd.DataFrame(converted)


def _without_repeats(path: Path, table: pd.DataFrame, schema: Table) -> pd.DataFrame:
    if schema.key is None or table[schema.key].is_unique:
        return table
    suspects = table[table[schema.key].duplicated(keep=False)]
    exact = suspects.duplicated() & (not schema.forbid_repeats)
    clashes = suspects[schema.key][suspects[schema.key].duplicated() & ~exact]
    if len(clashes):
        raise TraplineError(
            f"{path}, row {clashes.index[0]}: {schema.key} {name_some(clashes.unique())} "
            "appears more than once."
        )
    log.warning("%s repeats %s; each counts once.", path, name_some(suspects[schema.key][exact]))
    return table.drop(suspects.index[exact])
