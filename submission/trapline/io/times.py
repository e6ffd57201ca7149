"""Dates and times as tables spell them."""

from typing import Literal

import pandas as pd

from trapline.io.exif import read_time
from trapline.system.console import log
from trapline_schema.errors import TraplineError

DateOrder = Literal["day-first", "month-first", "year-first"]

_UNKNOWN = r"(?i)|na|n/a|nan|nat|none|null|unknown|[-0:/ ]+"
_ZONE = r"(:\d\d(?:\.\d+)?) ?(?:Z|UTC|[+-]\d\d(?::?\d\d)?)$"
_EXIF_DATE = r"^(\d{4}):(\d\d):(\d\d)"
_CLOCK = (
    r"(?:(?:,? +|T)(?P<hour>\d{1,2})[:.](?P<minute>\d\d)(?:[:.](?P<second>\d\d(?:\.\d+)?))?"
    r" ?(?:(?P<half>[AP])\.?M\.?)?)?$"
)
_SHORT_DATE = r"(\d{1,2})[-/. ]+(\d{1,2})[-/. ]+(\d{4}|\d\d)"
_FORMATS: dict[DateOrder, tuple[str, ...]] = {
    "day-first": ("%d %m %Y", "%d %m %y"),
    "month-first": ("%m %d %Y", "%m %d %y"),
    "year-first": ("%y %m %d",),
}
_PLAIN_FORMATS = (
    *("%Y %m %d", "%Y %b %d", "%d %b %Y", "%d %B %Y", "%b %d %Y", "%B %d %Y"),
    *("%d %b %y", "%d %B %y", "%b %d %y", "%B %d %y"),
)
_PHOTOS_CONSULTED = 60
_ADVICE = "Write times like 2015-11-30 15:54:57."


def parse_clock(
    texts: pd.Series,
    source: object,
    order: DateOrder | None = None,
    paths: pd.Series | None = None,
) -> pd.Series:
    """The time that the camera's clock showed, without its zone. The index numbers the rows.

    Whether day or month comes first is settled by `order`, else by the table's other rows, else
    by the EXIF times of the photos at `paths`. A few invalid dates become NaT.
    """
    codes, _ = texts.factorize()
    spellings = texts.drop_duplicates()
    plain = spellings.str.strip().str.replace(_ZONE, r"\1", regex=True)
    plain = plain.mask(plain.str.fullmatch(_UNKNOWN))
    plain = plain.str.replace(_EXIF_DATE, r"\1-\2-\3", regex=True)
    times = pd.to_datetime(plain, format="ISO8601", errors="coerce").astype("datetime64[us]")
    if (unread := times.isna() & plain.notna()).any():
        times = times.fillna(_other_spellings(plain[unread], source, order, paths))
    invalid = (times.isna() & plain.notna()).to_numpy()[codes]
    if invalid.any():
        first = f"{source}, row {texts.index[invalid][0]}: {texts[invalid].iloc[0]!r}"
        if invalid.sum() > plain.notna().to_numpy()[codes].sum() / 2:
            raise TraplineError(f"{first} is not a date and time that can be read. {_ADVICE}")
        log.warning("%s is not a valid time. Undated for that reason: %d.", first, invalid.sum())
    return pd.Series(times.to_numpy()[codes], index=texts.index)


def _other_spellings(
    texts: pd.Series, source: object, order: DateOrder | None, paths: pd.Series | None
) -> pd.Series:
    parts = texts.str.upper().str.extract(f"^(?P<date>.*?){_CLOCK}").fillna("")
    words = parts["date"].str.replace(r"[-/., ]+", " ", regex=True).str.strip()
    dates = _first_that_fits(words, _PLAIN_FORMATS)
    if (short := parts["date"].str.fullmatch(_SHORT_DATE)).any():
        readings = pd.DataFrame(
            {name: _first_that_fits(words[short], forms) for name, forms in _FORMATS.items()}
        )
        dates = dates.mask(short, readings[_settle_order(readings, texts, source, order, paths)])
    hour, minute, second = (
        pd.to_numeric(parts[name]).fillna(0) for name in ("hour", "minute", "second")
    )
    hour = hour.mask(parts["half"].ne(""), hour % 12 + 12 * parts["half"].eq("P"))
    seconds = (3600 * hour + 60 * minute + second).where(
        (hour < 24) & (minute < 60) & (second < 61)
    )
    return (dates + pd.to_timedelta(seconds, unit="s")).astype("datetime64[us]")


def _first_that_fits(words: pd.Series, formats: tuple[str, ...]) -> pd.Series:
    dates = pd.Series(pd.NaT, words.index, "datetime64[us]")
    for form in formats:
        dates = dates.fillna(pd.to_datetime(words[dates.isna()], format=form, errors="coerce"))
    return dates


def _settle_order(
    readings: pd.DataFrame,
    texts: pd.Series,
    source: object,
    order: DateOrder | None,
    paths: pd.Series | None,
) -> str:
    """Which column of `readings`, one for each order of day, month and year, the table means."""

    def first(marked: pd.Series) -> str:
        return f"row {marked.idxmax()}: {texts[marked.idxmax()]!r}"

    by_day, by_month = readings["day-first"], readings["month-first"]
    shown = order or _order_in_photos(readings, paths)
    if shown == "year-first":
        return shown
    only = {"day-first": by_day.notna() & by_month.isna()}
    only["month-first"] = by_month.notna() & by_day.isna()
    proven = [name for name, rows in only.items() if rows.any()]
    if len(proven) > 1:
        raise TraplineError(
            f"{source} mixes two orders. The day is first in {first(only['day-first'])}, and the "
            f"month in {first(only['month-first'])}. {_ADVICE}"
        )
    if shown and proven and proven != [shown]:
        witness = f"--date-order {order}" if order else f"the photos' own {shown} times"
        raise TraplineError(f"{source}, {first(only[proven[0]])} contradicts {witness}. {_ADVICE}")
    if shown:
        return shown
    advice = f"Say which with --date-order {' or '.join(_FORMATS)}."
    if not proven and (differs := by_day.ne(by_month) & by_day.notna()).any():
        raise TraplineError(
            f"{source}, {first(differs)} could have the day or the month first. {advice}"
        )
    chosen = proven[0] if proven else "day-first"
    future = readings[chosen].gt(pd.Timestamp.now()) & readings["year-first"].notna()
    if future.any():
        raise TraplineError(f"{source}, {first(future)} could have the year first. {advice}")
    return chosen


def _order_in_photos(readings: pd.DataFrame, paths: pd.Series | None) -> str | None:
    """The one order that most of a sample of photos bear out, if there is one."""
    if paths is None:
        return None
    telling = readings[readings["day-first"].ne(readings["month-first"])]
    sample = telling.sample(min(len(telling), _PHOTOS_CONSULTED), random_state=0)
    taken = pd.Series([read_time(path) for path in paths[sample.index]], sample.index, "M8[us]")
    # A day either way allows for a table that is in another time zone.
    agreeing = sample.sub(taken.dt.normalize(), axis=0).abs().le(pd.Timedelta(days=1)).sum()
    best, rival = agreeing.nlargest(2)
    return str(agreeing.idxmax()) if best > max(rival, taken.count() / 2) else None


def parse_instant(texts: pd.Series) -> pd.Series:
    """ISO 8601 times with zones, made comparable. Any other text is NaT."""
    instants = pd.to_datetime(texts, format="ISO8601", utc=True, errors="coerce")
    return instants.astype("datetime64[us, UTC]")
