"""Tables that people open in a spreadsheet: their text stays text, and their ticks read back."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from trapline.io.files import atomic_path

_FORMULA_START = r"[=+\-@\t\r']"
_NEGATIVE_NUMBER = r"-\d+([.,]\d+)?"
_CELLS_AT_ONCE = 2_000_000
# Excel writes TRUE and FALSE in its own language.
_YES = """true t yes y x 1 1.0 ok ja oui si sí wahr vrai verdadero verdadeiro vero waar sant sand
sann tosi prawda pravda igaz истина doğru""".split()  # noqa: SIM905
_NO = """false f no n 0 0.0 nein non nee falsch faux falso onwaar falskt falsk usann epätosi fałsz
nepravda hamis ложь yanlış""".split()  # noqa: RUF001, SIM905
_NOT_INITIALS = """na nan nil none null not tbc tbd todo unk idk ai ml cv auto new bad fix redo
skip""".split()  # noqa: SIM905


def write_spreadsheet(path: Path, table: pd.DataFrame) -> None:
    """Write a CSV for people, with an apostrophe before text that would run as a formula."""
    _write(path, [table], list(table.columns), for_people=True)


def write_large_table(path: Path, parts: Iterable[pd.DataFrame], columns: Sequence[str]) -> None:
    """Write a CSV for programs, with every value as it is. A part may lack some `columns`."""
    _write(path, parts, columns, for_people=False)


def unquote_formulas(texts: pd.Series) -> pd.Series:
    """Undo what `write_spreadsheet` does to text."""
    return texts.str.replace(f"^'({_FORMULA_START})", r"\1", regex=True)


def is_true(texts: pd.Series) -> pd.Series:
    return texts.str.lower().isin(_YES)


def is_false(texts: pd.Series) -> pd.Series:
    """A blank cell is false. Other words are neither."""
    return texts.str.lower().isin([*_NO, ""])


def is_initials(texts: pd.Series) -> pd.Series:
    """Mark cells such as `JD` or `j.r.d.`, with which a person signs a row as verified."""
    letters = texts.str.replace(r"[. -]", "", regex=True)
    is_short_name = letters.str.isalpha() & letters.str.len().between(2, 3)
    is_short_name |= letters.str.isalpha() & letters.str.isupper() & letters.str.len().eq(4)
    return is_short_name & ~letters.str.lower().isin([*_YES, *_NO, *_NOT_INITIALS])


def iso_times(times: pd.Series, zone: str) -> pd.Series:
    """Times as text like 2024-05-14T07:06:40, followed by `zone`."""
    texts = pd.Series(pd.array(_cells(times, False), "str"), times.index)
    return texts.str.replace(" ", "T") + zone


def _write(
    path: Path, tables: Iterable[pd.DataFrame], columns: Sequence[str], for_people: bool
) -> None:
    """pandas is slower, and Arrow's own writer would put all text in quotes."""
    header = _cells(pd.Series(columns, dtype="str"), for_people).to_pylist()
    with atomic_path(path) as draft, draft.open("w", encoding="utf-8", newline="") as file:
        file.write("\ufeff" * for_people + ",".join(header) + "\n")
        for part in _in_parts(tables):
            cells = [_cells(part[name], for_people) if name in part else "" for name in columns]
            lines = pc.binary_join_element_wise(*cells, ",", null_handling="replace")
            file.write("\n".join(lines.to_pylist()) + "\n")


def _in_parts(tables: Iterable[pd.DataFrame]) -> Iterator[pd.DataFrame]:
    for table in tables:
        rows = _CELLS_AT_ONCE // table.shape[1] + 1
        yield from (table.iloc[start : start + rows] for start in range(0, len(table), rows))


def _cells(column: pd.Series, for_people: bool) -> Any:
    if column.dtype.kind == "b":
        return pc.if_else(pa.array(column), "True", "False")
    if column.dtype.kind == "M":
        return pa.array(column.dt.as_unit("s")).cast(pa.string())
    if column.dtype.kind in "iuf":
        return pa.array(column).cast(pa.string())
    texts = column.astype("str")
    if for_people and texts.str.match(_FORMULA_START).any():
        is_formula = texts.str.match(_FORMULA_START) & ~texts.str.fullmatch(_NEGATIVE_NUMBER)
        texts = texts.mask(is_formula, "'" + texts)
    if (needs_quotes := texts.str.contains('[",\r\n]')).any():
        texts = texts.mask(needs_quotes, '"' + texts.str.replace('"', '""') + '"')
    return pa.array(texts).cast(pa.string())
