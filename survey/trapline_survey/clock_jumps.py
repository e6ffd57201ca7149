"""Detecting the files whose times contradict their card's file numbers or its span."""

import numpy as np
import pandas as pd

from trapline.arrays import Flags
from trapline_survey.file_order import NO_NUMBER

_DAY = np.timedelta64(1, "D")
# The longest plausible interval without a trigger: on a card, and between consecutive numbers.
_MAX_GAP, _MAX_CONSECUTIVE_GAP = 365 * _DAY, 270 * _DAY
# The longest interval between successive cards whose files share one directory.
_MAX_CARD_INTERVAL = 30 * _DAY
# A card that starts on 2 to 7 January this long before the others is not an earlier season's.
_MAX_SEASON_DISTANCE = 5 * _MAX_GAP
# Smaller backward steps are daylight saving time, or a video's time zone.
_MIN_BACKWARD_STEP = _DAY
# A larger step in the numbers may be a counter that rolled over or restarted.
_MAX_NUMBER_STEP = 100
# Numbers with a larger fraction of backward steps were not assigned by a camera.
_MAX_BACKWARD_FRACTION = 0.25


def find_clock_jumps(files: pd.DataFrame) -> pd.DataFrame:
    """Mark the files that are `outside_span` of their card, and those that are `out_of_order`.

    `files` has `card`, `time` (NaT where unusable) and the columns of `parse_file_order`.
    """
    dated = files.loc[files["time"].notna(), ["time", "series", "number", "rank"]]
    dated["time"] = dated["time"].dt.as_unit("us")
    dated["series"] = 2 * dated["series"] + files["is_parallel"][dated.index]
    dated["card"] = files["card"][dated.index].factorize()[0]
    outside_span = _find_outside_span(dated.take(np.lexsort((dated["time"], dated["card"]))))
    numbered = dated[dated["number"].ne(NO_NUMBER) & ~dated.index.isin(outside_span)]
    out_of_order = _find_out_of_order(numbered.sort_values(["series", "rank"]))
    return pd.DataFrame(
        {
            "outside_span": files.index.isin(outside_span),
            "out_of_order": files.index.isin(out_of_order),
        },
        files.index,
    )


def mask_doubtful_times(files: pd.DataFrame) -> pd.Series:
    """Return the `time` of `files`, with NaT for each clock jump and each `is_copy_date`."""
    times = files["time"].mask(files["is_copy_date"])
    return times.mask(find_clock_jumps(files.assign(time=times)).any(axis=1))


def _is_reset_date(times: pd.Series) -> pd.Series:
    """A clock that lost power restarts on 1 January, and its first trigger follows soon."""
    return times.dt.day_of_year.le(7)


def _find_outside_span(files: pd.DataFrame) -> pd.Index:
    """Split each card at implausible gaps, and return the files outside its likeliest segment.

    `files` are sorted by card and time.
    """
    gaps = files["time"].diff()
    is_consecutive = files["series"].diff().eq(0) & files["number"].diff().eq(1)
    is_first = files["card"].diff().ne(0) | gaps.gt(_MAX_GAP)
    segment_ids = (is_first | (is_consecutive & gaps.gt(_MAX_CONSECUTIVE_GAP))).cumsum()
    segments = files.groupby(segment_ids).agg(
        card=("card", "first"), start=("time", "min"), end=("time", "max"), size=("time", "size")
    )
    is_split, is_reset = segments["card"].duplicated(keep=False), _is_reset_date(segments["start"])
    reference = segments[~is_split & ~is_reset]
    # The survey's intact cards say when it took place.
    distances = np.maximum(
        reference["start"].to_numpy().min(initial=np.datetime64("9999", "us")) - segments["end"],
        segments["start"] - reference["end"].to_numpy().max(initial=np.datetime64("1000", "us")),
    )
    segments = segments.assign(
        is_past=segments["start"].lt(pd.Timestamp.now() + 2 * _DAY),
        is_concurrent=distances.le(30 * _DAY),
        is_set=~is_reset,
    )
    ranked = segments.sort_values(["is_past", "is_concurrent", "is_set", "size", "start"])
    is_outside = ranked["card"].duplicated(keep="last")
    if len(reference):  # A card whose clock was never set has no jump of its own.
        limits = np.where(segments["start"].dt.day_of_year.eq(1), _MAX_GAP, _MAX_SEASON_DISTANCE)
        is_outside |= is_reset & (reference["start"].min() - segments["end"]).gt(limits)
    return files.index[segment_ids.isin(is_outside.index[is_outside])]


def _find_out_of_order(files: pd.DataFrame) -> pd.Index:
    """Return the files on the wrong side of each backward step. `files` are in series order."""
    is_first = files["series"].diff().ne(0) | files["number"].diff().gt(_MAX_NUMBER_STEP)
    run_ids = is_first.cumsum()
    is_backward = ~is_first & files["time"].diff().lt(-_MIN_BACKWARD_STEP)
    steps = is_backward.groupby(run_ids).agg(["sum", "mean"])
    is_ordered = steps["sum"].le(2) | steps["mean"].le(_MAX_BACKWARD_FRACTION)
    is_suspect = run_ids.isin(steps.index[steps["sum"].gt(0) & is_ordered])
    runs = files["time"][is_suspect].groupby(run_ids[is_suspect])
    return files.index[:0].append([times.index[_mark_wrong_times(times)] for _, times in runs])


def _is_earlier_card(before: np.ndarray, after: np.ndarray) -> bool:
    """Whether the times `after` a backward step end shortly before those `before` it begin.

    Cards that were numbered in another order than they were used do so, as does a wrapped counter.
    """
    is_earlier = (after < before.min()) & (np.diff(after, prepend=after[0]) >= -_MIN_BACKWARD_STEP)
    card, later_times = np.split(after, [np.append(is_earlier, False).argmin()])
    overlaps = len(later_times) and before.min() <= later_times[0] <= before.max()
    if overlaps or not len(card):
        return False
    return bool(np.ptp(card) >= _DAY and before.min() - card.max() <= _MAX_CARD_INTERVAL)


def _mark_wrong_times(run: pd.Series) -> Flags:
    """Mark the times from each backward step until the clock jumps forward again.

    If the step instead ends a single visit that is dated after all later files, mark that visit.
    """
    times, is_reset = run.to_numpy(), _is_reset_date(run).to_numpy()
    steps, is_wrong = np.diff(times, prepend=times[0]), np.zeros(len(times), bool)
    for index in np.flatnonzero(steps < -_MIN_BACKWARD_STEP):
        if is_wrong[index]:
            continue
        recoveries = np.flatnonzero(steps[index:] >= -steps[index])
        stop = index + recoveries[0] if len(recoveries) else len(times)
        too_late = np.flatnonzero((times[:index] > times[index]) & ~is_wrong[:index])
        if not len(too_late):
            continue
        accepted_times = times[:index][~is_wrong[:index]]
        if not is_reset[index] and _is_earlier_card(accepted_times, times[index:]):
            continue
        is_one_visit = np.ptp(times[too_late]) < _DAY and len(too_late) < stop - index
        is_after_all = times[too_late].min() > times[index:stop].max()
        if is_one_visit and is_after_all and not is_reset[index]:
            is_wrong[too_late] = True
        else:
            is_wrong[index:stop] = True
    return is_wrong
