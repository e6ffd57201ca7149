"""Telling edits to the `datetime` column from a spreadsheet's reformatting of it."""

from pathlib import Path

import pandas as pd

from trapline_schema.errors import TraplineError
from trapline_survey.decisions.reformatting import MONTH_NAMES
from trapline_survey.decisions.revisions import extract_groups

TIME_FORMAT = "%Y-%m-%d %H:%M:%S"
_PATTERN = (
    r"^(?P<first>\d{1,4}|[a-z]{3,9})[-/.,: ]+(?P<middle>\d{1,2}|[a-z]{3,9})[-/.,: ]+"
    r"(?P<last>\d{1,4})\.?(?:[t ,]+(?P<hour>\d{1,2})[:.](?P<minute>\d\d)"
    r"(?:[:.](?P<second>\d\d)(?:[.,]\d+)?)? ?(?:(?P<half>[ap])\.? ?m\.?)?(?P<zone>z?))?$"
)
# A spreadsheet's serial number: days since `_EPOCH`, from 1927 to 2173.
_SERIAL_PATTERN = r"^(?P<days>\d{5})(?:[.,](?P<fraction>\d+))?$"
_EPOCH = pd.Timestamp("1899-12-30")
_ORDERS = {
    "ymd": ("first", "middle", "last"),
    "dmy": ("last", "middle", "first"),
    "mdy": ("last", "first", "middle"),
}
_DAY_SECONDS = 86_400


class TimeCells:
    """The `cells` of one file. `written` has each row's time when the table was written."""

    def __init__(self, path: Path, cells: pd.Series, written: pd.Series) -> None:
        self._path, self._cells = path, cells
        texts = cells.str.lower().str.replace("[\u00a0\u202f]", " ", regex=True)
        parts, serial = extract_groups(texts, _PATTERN), extract_groups(texts, _SERIAL_PATTERN)
        self._has_zone = parts["zone"].eq("z")
        # The interval in seconds that each cell is rounded to.
        resolution = parts["second"].ne("").map({True: 1, False: 60})
        resolution = resolution.mask(parts["hour"].eq(""), _DAY_SECONDS)
        serial_resolution = _DAY_SECONDS / 10 ** serial["fraction"].str.len().astype(float)
        self._resolution = serial_resolution.clip(lower=1).fillna(resolution)
        days = _parse_numbers(serial["days"] + "." + serial["fraction"] + "0")
        serial_times = _EPOCH + pd.to_timedelta((days * _DAY_SECONDS).round(), unit="s")
        self._times = pd.DataFrame(
            {order: _parse_times(parts, order).fillna(serial_times) for order in _ORDERS}
        )
        self._is_serial = days.notna()
        # The rows that still have their written time show the order of day and month.
        is_ordered = parts["first"].str.fullmatch(r"\d\d?") & parts["middle"].str.isdigit()
        counts = self._compare_times(written)[is_ordered].sum()
        losers = counts.index[counts < counts.max()]
        self._times.loc[is_ordered, losers] = pd.NaT

    def _compare_times(self, times: pd.Series) -> pd.DataFrame:
        """Mark the readings of each cell that are `times`, truncated or rounded."""
        is_rounded_up = self._is_serial | self._resolution.lt(_DAY_SECONDS)
        excess = self._resolution / 2 * is_rounded_up
        differences = {order: (self._times[order] - times).dt.total_seconds() for order in _ORDERS}
        return pd.DataFrame(
            {
                key: delta.gt(-self._resolution) & delta.le(excess)
                for key, delta in differences.items()
            }
        )

    def mark_equal(self, times: pd.Series) -> pd.Series:
        return self._compare_times(times).any(axis=1) | (self._cells.eq("") & times.isna())

    def read_edits(self, is_edited: pd.Series) -> pd.Series:
        """Return the edited cells in `TIME_FORMAT`, or raise TraplineError for an unclear one."""
        times, cells = self._times[is_edited], self._cells[is_edited]
        earliest, latest = times.min(axis=1), times.max(axis=1)
        problems = {
            "is not a date and time": earliest.isna() & cells.ne(""),
            "has no time of day to the minute": self._resolution[is_edited].gt(60),
            "has a time zone, but must be local time": self._has_zone[is_edited],
            "is ambiguous, as the order of day, month and year is unknown": earliest.lt(latest),
        }
        for problem, is_invalid in problems.items():
            if is_invalid.any():
                row = is_invalid.idxmax()
                raise TraplineError(
                    f"{self._path}, row {row}: datetime {cells[row]!r} {problem}. "
                    "Write it like 2024-05-14 07:06:40, or delete the column."
                )
        return earliest.dt.strftime(TIME_FORMAT).fillna("").astype("str")


def _parse_numbers(texts: pd.Series) -> pd.Series:
    return texts.where(texts.str.fullmatch(r"[\d.]+")).astype("float64[pyarrow]").astype(float)


def _parse_times(parts: pd.DataFrame, order: str) -> pd.Series:
    years, months, days = (parts[name] for name in _ORDERS[order])
    year, day = _parse_numbers(years), _parse_numbers(days.where(days.str.len().le(2)))
    year = year.mask(years.str.len().eq(2), year + 1900 + 100 * year.lt(70))
    month_numbers = {name: index for index, name in enumerate(MONTH_NAMES, 1)}
    month = _parse_numbers(months).fillna(months.str[:3].map(month_numbers).astype(float))
    hour, minute, second = (
        _parse_numbers(parts[n]).fillna(0) for n in ("hour", "minute", "second")
    )
    is_valid = hour.lt(24) & minute.lt(60) & second.lt(60) & year.between(1900, 2200)
    is_valid &= month.between(1, 12) & day.between(1, 31)
    if order == "ymd":  # `14-May-24` is day first.
        is_valid &= years.str.len().eq(4) | months.str.isdigit()
    hour = hour.mask(parts["half"].isin(["a", "p"]), hour % 12 + 12 * parts["half"].eq("p"))
    month_index = ((year - 1970) * 12 + month - 1).where(is_valid, 0).to_numpy(int)
    starts = pd.Series(month_index.astype("M8[M]").astype("M8[s]"), parts.index)
    seconds = ((day - 1) * _DAY_SECONDS + hour * 3600 + minute * 60 + second).where(is_valid, 0)
    times = starts + seconds.to_numpy(int).astype("m8[s]")
    return times.where(is_valid & times.dt.day.eq(day))
