"""Effort: when each station was working. One with several cameras works while any of them does."""

from typing import Any

import numpy as np
import pandas as pd

from trapline.arrays import Flags
from trapline_survey.ecology.deployments import MINUTE, get_slack, problem_columns

DAY = pd.Timedelta(days=1)
_INTERVAL_COLUMNS = ["start", "end", "earliest", "latest"]


def working_periods(deployments: pd.DataFrame) -> pd.DataFrame:
    """A row for each unbroken period, in order: `station`, and the times of `split_deployments`."""
    intervals = split_deployments(deployments)
    table = intervals.join(deployments["station"]).reset_index(drop=True)
    table = table.sort_values(["station", "start"])
    bounds = {"start": "min", "end": "max", "earliest": "min", "latest": "max"}
    joined = table.groupby(number_overlap_groups(table, "station"))
    return joined.agg({"station": "first", **bounds}).reset_index(drop=True)


def number_overlap_groups(intervals: pd.DataFrame, key: str) -> pd.Series:
    """Give one number to the intervals of a `key` that overlap or touch, directly or in a chain.

    `intervals` must be sorted by `key` and `start`.
    """
    previous_end = intervals.groupby(key)["end"].cummax().groupby(intervals[key]).shift()
    return (~(intervals["start"] <= previous_end)).cumsum()


def split_deployments(deployments: pd.DataFrame) -> pd.DataFrame:
    """Return the intervals between each deployment's problems, under the deployment's index.

    `start` and `end` bound the effort. A record counts from `earliest` up to, but excluding,
    `latest`, which add the slack of each bound.
    """
    dated = deployments.assign(
        earliest=deployments["start"] - get_slack(deployments, "start"),
        latest=deployments["end"] + get_slack(deployments, "end"),
    ).dropna(subset=["start", "end"])
    problems = problem_columns(deployments)
    rows = [
        (index, *interval)
        for index, deployment in dated.to_dict("index").items()
        for interval in _subtract_problems(deployment, problems)
    ]
    dtypes = {"index": "int64"} | dict.fromkeys(_INTERVAL_COLUMNS, "M8[us]")
    return pd.DataFrame(rows, columns=list(dtypes)).astype(dtypes).set_index("index")


def _subtract_problems(
    deployment: dict[str, Any], problems: list[tuple[str, str]]
) -> list[tuple[Any, ...]]:
    """Return the `_INTERVAL_COLUMNS` of each interval of `deployment` outside its `problems`."""
    start, end, earliest, latest = (deployment[name] for name in _INTERVAL_COLUMNS)
    downtimes = sorted(
        (deployment[first], latest if pd.isna(deployment[last]) else deployment[last])
        for first, last in problems
        if pd.notna(deployment[first])
    )
    intervals = []
    for stopped, resumed in downtimes:
        if start < min(stopped, end):
            limit = min(latest, stopped + _get_problem_slack(stopped))
            intervals.append((start, min(stopped, end), earliest, limit))
        start = max(start, resumed)
        earliest = max(earliest, resumed - _get_problem_slack(resumed))
    # A card with one image has an interval of zero length.
    if start < end or not downtimes:
        intervals.append((start, end, earliest, latest))
    return intervals


def _get_problem_slack(time: pd.Timestamp) -> pd.Timedelta:
    """Midnight is the exact bound of a whole day. Other times may have lost their seconds."""
    return pd.Timedelta(0) if time == time.normalize() else MINUTE


def days_by_station(periods: pd.DataFrame, stations: pd.Index) -> pd.Series:
    days = ((periods["end"] - periods["start"]) / DAY).groupby(periods["station"]).sum()
    return days.reindex(stations, fill_value=0.0)


def days_by_occasion(
    periods: pd.DataFrame, stations: pd.Index, edges: pd.DatetimeIndex
) -> pd.DataFrame:
    """The days that each station worked between each two `edges`; NaN where it did not at all."""
    starts, ends = (periods[name].to_numpy()[:, None] for name in ("start", "end"))
    opens, closes = edges.to_numpy()[:-1], edges.to_numpy()[1:]
    days = (np.minimum(ends, closes) - np.maximum(starts, opens)) / DAY.to_timedelta64()
    worked = (days > 0) | ((opens <= starts) & (starts < closes))
    table = pd.DataFrame(np.where(worked, days, np.nan), periods["station"], edges[:-1])
    return table.groupby(level=0).sum(min_count=1).reindex(stations)


def while_working(periods: pd.DataFrame, stations: pd.Series, times: pd.Series) -> Flags:
    """Mark the times at which their station was working."""
    marked, own = np.zeros(len(times), bool), periods.groupby("station")
    for station, rows in stations.groupby(stations).indices.items():
        if station in own.groups:
            each, moments = own.get_group(station), times.to_numpy()[rows]
            begun = np.sort(each["earliest"]).searchsorted(moments, "right")
            ended = np.sort(each["latest"]).searchsorted(moments, "right")
            marked[rows] = begun > ended
    return marked
