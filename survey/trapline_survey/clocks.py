"""Correcting a camera's clock, and excluding the times that are still doubtful."""

import shlex
from collections.abc import Collection, Mapping

import numpy as np
import pandas as pd

from trapline.data.time_faults import CLOCK_JUMP, COPY_DATE, exact_times
from trapline.system.console import log
from trapline_schema.errors import TraplineError, name_some
from trapline_survey.clock_jumps import find_clock_jumps
from trapline_survey.ecology.stations import mark_deployed_times
from trapline_survey.settings import Settings

_MAX_WARNINGS = 20


def shift_clocks(
    frames: pd.DataFrame, offsets: Mapping[str, float], remembered: Collection[str] = ()
) -> pd.DataFrame:
    """Add seconds to the times of each named camera, directory, file or range `FIRST..LAST`.

    A `remembered` name may be that of a card which has been removed since.
    """
    seconds = pd.Series(0.0, frames.index)
    for name, offset in offsets.items():
        selected = _select_files(frames, name, remembered)
        if selected.any() and name in remembered:
            log.info("As before, the clock of %s is moved by %+g minutes.", name, offset / 60)
        seconds += offset * selected
    return frames.assign(
        time=frames["time"] + pd.to_timedelta(seconds, unit="s").dt.as_unit("us"),
        is_copy_date=frames["is_copy_date"] & ~_find_corrected_files(frames, offsets),
    )


def _find_corrected_files(frames: pd.DataFrame, offsets: Mapping[str, float]) -> pd.Series:
    """Mark the files that an offset names by file. A camera's offset corrects no file date."""
    is_corrected = pd.Series(False, frames.index)
    for name in offsets:
        is_corrected |= _select_range(frames, name)
    return is_corrected


def _select_files(frames: pd.DataFrame, name: str, remembered: Collection[str]) -> pd.Series:
    selected = frames["location"].eq(name)
    if not selected.any():
        selected = frames["id"].str.startswith(name.replace("\\", "/").rstrip("/") + "/")
    if not selected.any():
        selected = _select_range(frames, name)
    if not selected.any():
        message = (
            f"There is no camera {name!r} to set the clock of, nor such a directory, file or range "
            "FIRST..LAST of one card's files in ascending order. "
            f"The cameras are {name_some(frames['location'].unique(), 20)}."
        )
        if name not in remembered:
            raise TraplineError(message)
        log.warning("%s", message)
    return selected


def _select_range(frames: pd.DataFrame, name: str) -> pd.Series:
    """Select the file `name`, or the range `FIRST..LAST`. LAST may omit FIRST's directory."""
    name = name.replace("\\", "/")
    first, separator, last = name.partition("..")
    if not separator:
        return frames["id"].eq(name)
    if "/" in first and "/" not in last:
        last = f"{first.rpartition('/')[0]}/{last}"
    start, stop = (frames[frames["id"].eq(bound)] for bound in (first, last))
    if start.empty or stop.empty or start["card"].iat[0] != stop["card"].iat[0]:
        return frames["id"].eq(name)
    is_in_range = frames["rank"].between(start["rank"].iat[0], stop["rank"].iat[0])
    return is_in_range & frames["card"].eq(start["card"].iat[0])


def mark_doubtful_times(
    frames: pd.DataFrame,
    settings: Settings,
    remembered: Collection[str],
    deployments: pd.DataFrame | None,
) -> pd.DataFrame:
    """Set `time_fault` for copy dates and clock jumps, and log how to correct each range.

    A time that is only far from its card's others is accepted if `deployments` covers it.
    """
    is_trusted = pd.Series(False, frames.index)
    for name in settings.trusted_clocks:
        is_trusted |= _select_files(frames, name, remembered)
    is_copy_date = frames["is_copy_date"] & ~is_trusted
    times = exact_times(frames).mask(is_copy_date | is_trusted)
    jumps = find_clock_jumps(frames.assign(time=times))
    is_outside = jumps["outside_span"]
    if deployments is not None and is_outside.any():
        cards = frames[["folder", "card"]].assign(camera=frames["location"], time=times)
        is_outside = is_outside & ~mark_deployed_times(deployments, cards)
    faults = frames["time_fault"].mask(is_outside | jumps["out_of_order"], CLOCK_JUMP)
    frames = frames.assign(time_fault=faults.mask(is_copy_date, COPY_DATE))
    if is_copy_date.any():
        log.warning(
            "Only a file date, probably that of a copy, dates %s, so they are in no effort or "
            'rate. Correct each with --clock-offset "FILE=WRONG to RIGHT", or accept the dates '
            "with --trust-clock CAMERA.",
            name_some(frames["id"][is_copy_date]),
        )
    if faults.eq(CLOCK_JUMP).any():
        _log_clock_jumps(frames[times.notna()].sort_values("rank"), settings.clock_offsets)
    return frames


def _log_clock_jumps(frames: pd.DataFrame, offsets: Mapping[str, float]) -> None:
    """Log each run of files with `CLOCK_JUMP`. `frames` are sorted by rank."""
    has_jump, cards = frames["time_fault"].eq(CLOCK_JUMP), frames["card"]
    follows = cards.eq(cards.shift())
    # A second reset inside a run needs an offset of its own.
    continues = has_jump & has_jump.shift(fill_value=False) & follows
    continues &= frames["time"].diff().ge(-pd.Timedelta(days=1))
    starts = np.flatnonzero(has_jump & ~continues)
    stops = np.flatnonzero(has_jump & ~continues.shift(-1, fill_value=False))
    names, times = frames["id"].array, frames["time"].array
    for start, stop in zip(starts[:_MAX_WARNINGS], stops, strict=False):
        selection = names[start] if start == stop else f"{names[start]}..{names[stop]}"
        if follows.iat[start]:
            jump = f"jumps from {times[start - 1]} to {times[start]} at {names[start]}"
        else:
            jump = f"reads {times[start]} at {names[start]}, which does not fit the later files"
        # A new offset for the same selection replaces the present one.
        wrong_time = times[start] - pd.Timedelta(seconds=offsets.get(selection, 0))
        log.warning(
            "The clock %s. %d files are in no effort or rate. Correct them with --clock-offset %s, "
            "or accept their times with --trust-clock %s.",
            jump,
            stop - start + 1,
            f'"{selection}={wrong_time} to YYYY-MM-DD HH:MM"',
            shlex.quote(selection),
        )
    if len(starts) > _MAX_WARNINGS:
        log.warning(
            "%d more clock jumps are marked in the column reason of images.csv.",
            len(starts) - _MAX_WARNINGS,
        )
