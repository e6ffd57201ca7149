"""Reading a table of deployments: which camera stood where, and from when to when.

deployment, station, camera       text; only the station is never empty
start, end                        the camera's own clock; NaT where the photos must say
Problem1_from, Problem1_to, ...   when it was not working; a date alone covers its whole day
start_slack, end_slack            the tolerance of `start` and `end`: 12 hours for a date alone
slack                             the larger of the two; used where a stored table lacks them
latitude, longitude, utm_x, utm_y
estimated_as                      the start and end that trapline proposed, if it wrote the row
image_ids                         some of the card's images, by which it is found after a rename
"""

import re
from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from trapline.io.tables import column_key, read_header, read_table
from trapline.io.times import parse_clock
from trapline.system.console import log
from trapline_schema.errors import TraplineError, name_some
from trapline_schema.tables import DEPLOYMENTS, Column
from trapline_train.datasets.spreadsheets import unquote_formulas

COORDINATES = {"latitude": 90, "longitude": 180, "utm_x": 1e8, "utm_y": 1e8}
# A spreadsheet drops the seconds.
MINUTE, _HALF_A_DAY = pd.Timedelta(minutes=1), pd.Timedelta(hours=12)
# camtrapR finds its columns by the unanchored pattern Problem\d\Sfrom, which skips Problem10_from.
_MAX_CAMTRAPR_PROBLEM_NUMBER = 9
_IMAGE_IDS = Column("image_ids", required=False)


def problem_columns(names: Any) -> list[tuple[str, str]]:
    pattern = r"problem(?:(\d+)(?:from|to)|9(?:from|to)(\d\d+))"
    found = (re.fullmatch(pattern, column_key(name)) for name in names)
    numbers = sorted({int(each[1] or each[2]) for each in found if each})
    return [(f"Problem{number}_from", f"Problem{number}_to") for number in numbers]


def format_camtrapr_column(name: str) -> str:
    """Return a spelling of the problem column `name` that camtrapR reads: Problem9_from_10."""
    number, bound = name.removeprefix("Problem").split("_")
    return name if int(number) <= _MAX_CAMTRAPR_PROBLEM_NUMBER else f"Problem9_{bound}_{number}"


def get_slack(deployments: pd.DataFrame, bound: str) -> pd.Series:
    """Return each row's tolerance for `bound`, which is "start" or "end"."""
    slack = deployments.get(f"{bound}_slack", deployments["slack"])
    return slack.astype("m8[us]").fillna(deployments["slack"])


def format_times(deployments: pd.DataFrame, columns: list[str]) -> pd.DataFrame:
    """Format the time `columns` so that `read_deployments` restores their values and slack."""
    texts = {}
    for name, times in deployments.reindex(columns=columns).astype("M8[us]").items():
        if name in ("start", "end"):
            is_date = get_slack(deployments, name).gt(MINUTE)
            is_date &= times.eq(times.dt.normalize() + _HALF_A_DAY)
        else:
            is_date = times.eq(times.dt.normalize())
        dates = (times - 2 * _HALF_A_DAY if name.endswith("_to") else times).dt.strftime("%F")
        texts[name] = times.dt.strftime("%F %T").mask(is_date, dates)
    return pd.DataFrame(texts, deployments.index).astype("str")


def read_deployments(
    path: Path,
    photo_times: pd.Series,
    order: Any = None,
    columns: Mapping[str, str] | None = None,
    directory_names: Collection[str] = (),
) -> pd.DataFrame:
    """`photo_times` settle whether day or month comes first, if `order` and the table do not.

    `columns` has the user's headings by column name. A name such as `NA` is a missing value,
    unless it is one of `directory_names` or the table is a survey's own.
    """
    _require_columns(path, header := read_header(path), columns or {})
    problems = problem_columns(header)
    more = tuple(
        Column(name, required=False, aliases=(format_camtrapr_column(name),))
        for pair in problems
        for name in pair
    )
    schema = replace(DEPLOYMENTS, columns=(*DEPLOYMENTS.columns, *more, _IMAGE_IDS), blanks=())
    table = read_table(path, schema, columns).apply(unquote_formulas)
    is_missing, name_columns = table.isin(DEPLOYMENTS.blanks), ["station", "camera", "deployment"]
    is_survey_table = column_key("estimated_as") in map(column_key, header)
    is_missing[name_columns] &= ~(table[name_columns].isin(set(directory_names)) | is_survey_table)
    table = table.mask(is_missing, "")
    table = table[table.ne("").any(axis=1)]
    for stand_in in ("camera", "deployment"):
        table["station"] = table["station"].mask(table["station"].eq(""), table[stand_in])
    _require(path, table["station"].ne(""), "the station is not filled in")
    # A station that was typed in two ways is still one.
    spellings = table["station"].str.casefold()
    table["station"] = table["station"].groupby(spellings).transform("first")
    texts = table[["start", "end", *(column.name for column in more)]]
    times = _read_times(path, texts, photo_times, order)
    # An estimate that the user left alone is made again, as its card may have grown.
    estimates = table["estimated_as"].str.partition("to")
    for bound, estimate in (("start", estimates[0]), ("end", estimates[2])):
        is_untouched = times[bound].dt.strftime("%F %R").eq(estimate.str.strip())
        times[bound] = times[bound].mask(is_untouched)
    is_date = texts.apply(_is_a_date_alone)
    for start, end in problems:  # As in camtrapR, both days are included.
        times[start] = times[start].mask(is_date[start], times[start] - _HALF_A_DAY)
        times[end] = times[end].mask(is_date[end], times[end] + _HALF_A_DAY)
        _require(path, ~(is_date[end] & times[start].eq(times[end])), f"{start} is after {end}")
    for start, end in (("start", "end"), *problems):
        _require(path, ~(times[start] > times[end]), f"{start} is after {end}")
    for start, end in problems:  # One with no end lasted until the camera was fetched.
        _require(path, times[start].notna() | times[end].isna(), f"{end} has no {start}")
    numbers = {
        name: _read_coordinates(path, table[name], most) for name, most in COORDINATES.items()
    }
    slacks = {
        f"{bound}_slack": pd.Series(MINUTE, table.index).mask(is_date[bound], _HALF_A_DAY)
        for bound in ("start", "end")
    }
    slacks["slack"] = pd.DataFrame(slacks).max(axis=1)
    return table.assign(**times, **numbers, **slacks).reset_index(drop=True)


def _require_columns(path: Path, header: list[str], columns: Collection[str]) -> None:
    keys = set(map(column_key, header))
    found = set(columns) | {
        column.name
        for column in DEPLOYMENTS.columns
        if keys & set(map(column_key, (column.name, *column.aliases)))
    }
    if not found & {"station", "camera", "deployment"}:
        raise TraplineError(
            f"{path} needs the columns Station, Setup_date and Retrieval_date, or Camtrap DP's or "
            f"Wildlife Insights'. Its first row is {name_some(header, 20)}. "
            "If that is a title, delete it."
        )
    if not found >= {"start", "end"}:
        log.warning("%s lacks Setup_date or Retrieval_date, so the photos' times stand in.", path)


def _is_a_date_alone(texts: pd.Series) -> pd.Series:
    return texts.ne("") & ~texts.str.contains(r"\d[ T]+\d{1,2}[:.]\d\d")


def _read_times(path: Path, texts: pd.DataFrame, photos: pd.Series, order: Any) -> pd.DataFrame:
    cells = texts.stack()
    places = [f"{row}, {column}" for row, column in cells.index]

    def read(order: Any) -> pd.DataFrame:
        times = parse_clock(cells.set_axis(places), path, order).set_axis(cells.index)
        if (invalid := times.isna() & cells.ne("")).any():
            (row, column), cell = invalid.idxmax(), cells[invalid].iloc[0]
            raise TraplineError(f"{path}, row {row}: {column} should be a date, not {cell!r}.")
        return times.mask(_is_a_date_alone(cells), times + _HALF_A_DAY).dt.as_unit("us").unstack()

    try:
        return read(order)
    except TraplineError:
        readings = []
        for each in () if order else ("day-first", "month-first"):
            with suppress(TraplineError):
                readings.append(read(each))
        if len(readings) < 2:
            raise
        misfits = [_misfit(each, photos) for each in readings]
        if not 2 * min(misfits) < max(misfits):
            raise
        return readings[misfits.index(min(misfits))]


def _misfit(times: pd.DataFrame, photos: pd.Series) -> float:
    """How far the table's first and last days are from the photos', and a day for luck."""
    gaps = abs(times["start"].min() - photos.min()) + abs(times["end"].max() - photos.max())
    return float(gaps / pd.Timedelta(days=1) + 1)


def _read_coordinates(path: Path, cells: pd.Series, most: float) -> pd.Series:
    numbers = pd.to_numeric(cells.str.replace(",", "."), errors="coerce").astype(float)
    valid = cells.eq("") | numbers.abs().le(most)
    expected = f"a plain number from {-most:g} to {most:g}, not {cells[valid.idxmin()]!r}"
    _require(path, valid, f"{cells.name} should be {expected}")
    return numbers


def _require(path: Path, valid: pd.Series, fault: str) -> None:
    if not valid.all():
        raise TraplineError(f"{path}, row {valid.idxmin()}: {fault}.")
