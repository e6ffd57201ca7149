"""Recognising the changes that a spreadsheet makes to cells when it saves a CSV file."""

import math
import re

import pandas as pd

from trapline_train.datasets.spreadsheets import is_false, is_true

MONTH_NAMES = "jan feb mar apr may jun jul aug sep oct nov dec".split()  # noqa: SIM905
_NUMBER = re.compile(r"[+-]?(\d+[.,]?\d*|[.,]\d+)(e[+-]?\d{1,3})?%?")
_SCIENTIFIC = re.compile(r"-?\d(?:[.,](\d+))?e[+-]\d+")
_MONTH = (
    rf"(?:{'|'.join(MONTH_NAMES)})"
    r"(?:uary|ruary|ch|il|e|y|ust|t|tember|ober|ember)?(?![a-z])"
)
_DATE = re.compile(rf"(?:\d{{1,4}}|{_MONTH})(?:[-/. ]?(?:\d{{1,4}}|{_MONTH})){{1,2}}")
_TIME = re.compile(r"(?:^|[ t])(\d\d?):(\d\d)(?::(\d\d))? ?([ap]m)?(?:z|[+-]\d\d:\d\d)?$")
_BOOLEANS = ("true", "false")


def restore_reformatted(cells: pd.Series, written: pd.Series) -> pd.Series:
    """Replace each of `cells` that is only a reformatting of its `written` value with that."""
    differs = cells.ne(written) & cells.ne("") & written.fillna("").ne("")
    if not differs.any():
        return cells
    is_boolean = written.str.lower().isin(_BOOLEANS) & cells.str.isupper() & cells.str.len().gt(1)
    agrees = is_true(cells).where(is_true(written), is_false(cells))
    cells = cells.mask(differs & is_boolean & agrees, written)
    codes, pairs = pd.MultiIndex.from_arrays([written[differs], cells[differs]]).factorize()
    results = pd.Series([is_reformatted(*pair) for pair in pairs], dtype=bool)
    return cells.mask(cells.index.isin(cells.index[differs][results.to_numpy()[codes]]), written)


def is_reformatted(written: str, cell: str) -> bool:
    """Whether a spreadsheet that read the text `written` may save it as `cell`."""
    written, cell = written.lower(), cell.lower()
    if _NUMBER.fullmatch(written) and _NUMBER.fullmatch(cell):
        return _is_same_number(written, cell)
    if written.split() == cell.split():  # Only a person changes the case of text.
        return False
    return _is_same_moment(written, cell)


def _is_same_number(written: str, cell: str) -> bool:
    if re.match(r"[+]|-?0\d", cell):  # Only a person writes leading zeros or a plus sign.
        return False
    expected, actual = (
        float(text.replace(",", ".").removesuffix("%")) / (100 if text.endswith("%") else 1)
        for text in (written, cell)
    )
    if scientific := _SCIENTIFIC.fullmatch(cell):  # Long identifiers are rounded to fit the cell.
        return math.isclose(expected, actual, rel_tol=0.5 * 10 ** -len(scientific[1] or ""))
    if written.isdigit() and len(written) > 15:  # Digits after the 15th become zeros.
        return cell == written.lstrip("0")[:15].ljust(len(written.lstrip("0")), "0")
    return expected == actual


def _is_same_moment(written: str, cell: str) -> bool:
    """Text such as `1-2` or `2024-05-14 7:06` is saved in the locale's date and time format."""
    (expected_date, expected_time), (date, time) = map(_split_moment, (written, cell))
    if time != expected_time and time != (*expected_time[:2], 0):
        return False
    if date == expected_date:
        return bool(time)
    if not all(_DATE.fullmatch(text) and not text.isdigit() for text in (expected_date, date)):
        return False
    expected, actual = _list_date_parts(expected_date), _list_date_parts(date)
    if _describe_shape(expected_date) == _describe_shape(date):
        return expected == actual
    # A date without a year gets the current one.
    return sorted(expected) in (sorted(actual), sorted(actual[:2]), sorted(actual[1:]))


def _split_moment(text: str) -> tuple[str, tuple[int, ...]]:
    if not (match := _TIME.search(text)):
        return text, ()
    hour = int(match[1]) % 12 + 12 * (match[4] == "pm") if match[4] else int(match[1])
    return text[: match.start()], (hour, int(match[2]), int(match[3] or 0))


def _list_date_parts(date: str) -> list[int]:
    parts = re.findall(rf"\d+|{_MONTH}", date)
    return [
        int(part) % 100 if part.isdigit() else MONTH_NAMES.index(part[:3]) + 1 for part in parts
    ]


def _describe_shape(date: str) -> str:
    return re.sub(
        r"\d+", lambda match: "Y" if len(match[0]) == 4 else "N", re.sub(_MONTH, "M", date)
    )
