"""Which photos belong together: bursts, and events by the 30-minute rule."""

import numpy as np
import pandas as pd

from trapline.arrays import Flags, Indices
from trapline.data.time_faults import exact_times, find_time_faults
from trapline.io.clips import are_clips
from trapline_schema.manifest import Bursts

EVENT_GAP_SECONDS = 30 * 60
# Photos this far apart are not one sequence, whatever their table says.
_LONGEST_PAUSE_SECONDS = 60 * 60


def _chain(cameras: pd.Series, times: pd.Series, gap_seconds: float) -> Flags:
    """In rows sorted by camera and time, mark those that start a new group."""
    close = times.diff().dt.total_seconds().le(gap_seconds)
    return np.asarray(~(close & cameras.eq(cameras.shift())))


def burst_ids(names: pd.Series, cameras: pd.Series, times: pd.Series, rule: Bursts) -> pd.Series:
    """Name each photo's burst after its first photo. An undated photo or a clip is its own."""
    photos = pd.DataFrame({"camera": cameras, "time": times.mask(are_clips(names)), "name": names})
    photos = photos.sort_values(["camera", "time", "name"])
    starts = np.flatnonzero(_chain(photos["camera"], photos["time"], rule.gap_seconds))
    lengths = np.diff(starts, append=len(photos))
    # A run that is too long is cut into equal parts.
    length = np.repeat(lengths, lengths)
    position = np.arange(len(photos)) - np.repeat(starts, lengths)
    part = position * np.ceil(length / rule.max_frames) // length
    first = (position == 0) | (np.diff(part, prepend=0) != 0)
    return photos["name"].where(first).ffill().reindex(names.index)


def group_photos(photos: pd.DataFrame, rule: Bursts) -> pd.Series:
    """Each photo's sequence, from its `name`, `camera`, `time`, `season` and supplied `sequence`.

    Photos with no supplied sequence are grouped into bursts, if their time allows.
    """
    supplied = photos["sequence"].ne("")
    loose = photos[~supplied]
    times = loose["time"].where(find_time_faults(loose["time"], loose["camera"]).eq(""))
    bursts = burst_ids(loose["name"], loose["camera"], times, rule)
    return pd.concat([_tell_apart(photos[supplied]), bursts]).reindex(photos.index)


def _tell_apart(photos: pd.DataFrame) -> pd.Series:
    """Make reused ids unique: with the camera's name, or with `(2)` for a later use."""
    ids, cameras = photos["sequence"], photos["camera"]
    codes = ids.factorize()[0]
    shared = pd.Series(cameras.factorize()[0]).groupby(codes).transform("nunique").to_numpy() > 1
    ids = ids.mask(shared, cameras + "#" + ids) if shared.any() else ids
    seasons = photos["season"].mask(photos["season"].eq("")).factorize(sort=True)[0]
    uses = pd.DataFrame({"id": ids.factorize()[0], "season": seasons, "time": photos["time"]})
    uses = uses.sort_values(["id", "season", "time"])
    later = uses["time"].diff().dt.total_seconds().gt(_LONGEST_PAUSE_SECONDS)
    later |= uses["season"].ne(uses["season"].shift()) & uses["season"].shift().ge(0)
    later &= uses["id"].eq(uses["id"].shift())
    if not later.any():
        return ids
    number = later.groupby(uses["id"]).cumsum().reindex(ids.index) + 1
    return ids.mask(number > 1, ids + " (" + number.astype("str") + ")")


def event_numbers(frames: pd.DataFrame) -> Indices:
    """Number each frame's event. Where its time or place is unknown, its sequence stands in."""
    known = exact_times(frames).notna() & frames["location"].ne("")
    placed = frames.loc[known, ["location", "time"]]
    placed = placed.sort_values(["location", "time"])
    starts = _chain(placed["location"], placed["time"], EVENT_GAP_SECONDS)
    events = pd.Series(starts.cumsum(), index=placed.index, dtype=float).reindex(frames.index)
    sequences = pd.Series(frames["sequence"].factorize()[0])
    events = events.fillna(events.groupby(sequences).transform("first")).fillna(-1 - sequences)
    return np.asarray(events.factorize()[0])
