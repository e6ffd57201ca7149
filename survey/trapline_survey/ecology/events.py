"""Independent events: runs of photos of one species at one station."""

import numpy as np
import pandas as pd

from trapline.data.labels import EMPTY
from trapline_survey.ids import make_ids

_PHOTO_COLUMNS = [
    "file_name",
    "burst",
    "station",
    "camera",
    "datetime",
    "time_fault",
    "needs_review",
]


def find_events(
    photos: pd.DataFrame,
    sightings: pd.DataFrame,
    gap_seconds: float,
    media: pd.DataFrame | None = None,
) -> tuple[pd.DataFrame, pd.Series]:
    """The events, and the id of each sighting's.

    A record joins an event if it is less than the gap after that species' last one there, or at
    the same time. A burst whose time cannot be used is an event of its own. An empty frame in an
    animal's burst goes by that event's id, and adds nothing to it. The UTC offsets in a package's
    `media` table are taken into account.
    """
    instants = convert_to_utc(photos["datetime"], photos["file_name"], media)
    seen = sightings.join(photos[_PHOTO_COLUMNS].assign(instant=instants)).reset_index()
    is_empty, bursts = seen["label"].eq(EMPTY), seen["burst"]
    records = seen[~is_empty | ~bursts.isin(bursts[~is_empty])]
    numbers = pd.Series(_number_events(records, gap_seconds), records.index)
    events = _describe(records, numbers)
    numbers = numbers.reindex(seen.index).fillna(bursts.map(numbers.groupby(bursts).first()))
    ids = events["event_id"].take(numbers.astype(int)).set_axis(sightings.index)
    return events.sort_values(["station", "start", "label", "event_id"], ignore_index=True), ids


def convert_to_utc(
    times: pd.Series, file_names: pd.Series, media: pd.DataFrame | None
) -> pd.Series:
    """Subtract each file's UTC offset in `media` from `times`; unchanged if none is recorded."""
    if media is None or "clock" not in media:
        return times
    offsets = (media["clock"] - media["instant"].dt.tz_localize(None)).set_axis(media["filePath"])
    return times - offsets.reindex(file_names).fillna(pd.Timedelta(0)).to_numpy()


def _number_events(records: pd.DataFrame, gap_seconds: float) -> np.ndarray:
    is_timed = records["time_fault"].eq("").to_numpy()
    kinds = records.groupby(["station", "label"]).ngroup().to_numpy()
    apart = np.where(is_timed, -1, records["burst"])
    microseconds = np.where(is_timed, records["instant"].to_numpy("M8[us]").view(np.int64), 0)
    order = np.lexsort((microseconds, apart, kinds))
    starts = np.ones(len(order), bool)
    starts[1:] = np.diff(microseconds[order]) >= max(round(gap_seconds * 1e6), 1)
    starts[1:] |= (np.diff(kinds[order]) != 0) | (np.diff(apart[order]) != 0)
    numbers = np.empty(len(order), np.intp)
    numbers[order] = np.cumsum(starts) - 1
    return numbers


def _describe(records: pd.DataFrame, numbers: pd.Series) -> pd.DataFrame:
    def first_by(*keys: str, ascending: bool) -> pd.DataFrame:
        order = records[list(keys)].sort_values(list(keys), ascending=ascending).index
        return records.loc[numbers[order].drop_duplicates().sort_values().index].reset_index()

    first, groups = first_by("instant", "row", ascending=True), records.groupby(numbers)
    records = records.assign(by_person=records["count_from"].eq("person"))
    fullest = first_by("count", "by_person", "row", ascending=False)
    names = zip(first["label"].tolist(), first["file_name"].tolist(), strict=True)
    columns = {
        "event_id": make_ids("event", map("\n".join, names)),
        "camera": first["camera"],
        "label": first["label"],
        "start": first["datetime"],
        # In the UTC offset of `start`, so that the difference is the duration.
        "end": first["datetime"] + (groups["instant"].max() - first["instant"]),
        "photos": groups.size(),
        "confidence": groups["confidence"].max(),
        "needs_review": groups["needs_review"].all(),
        "station": first["station"],
        "count": fullest["count"],
        "count_from": fullest["count_from"],
        "checked": groups["checked"].any(),
        "time_fault": first["time_fault"],
        "first_file": first["file_name"],
    }
    return pd.DataFrame(columns)
