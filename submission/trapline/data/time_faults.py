"""Telling the times that say when a photo was taken from those that do not."""

import numpy as np
import pandas as pd

UNDATED, DATE_ONLY, STUCK = "no time", "a date but no time of day", "a stuck clock"
# Only a survey detects these two, as they need the cards' file numbers and file dates.
CLOCK_JUMP, COPY_DATE = "a clock jump", "only the date of a copy"
FAULTS = pd.CategoricalDtype(["", UNDATED, DATE_ONLY, STUCK, CLOCK_JUMP, COPY_DATE])

# The most captures that a working camera stamps alike: in a second, in a minute where seconds
# were dropped, and where it never shows another time.
_MOST_IN_A_SECOND, _MOST_IN_A_MINUTE, _MOST_IN_ALL = 10, 60, 5


def find_time_faults(times: pd.Series, cameras: pd.Series) -> pd.Series:
    """What is wrong with each capture's time, or "". A capture is a sequence, or a loose photo."""
    dated = times.notna().to_numpy()
    captures = pd.DataFrame({"camera": cameras.factorize()[0], "time": times.to_numpy()})[dated]
    groups = captures.groupby(["camera", "time"])
    stamps = groups.size().reset_index(name="count")
    camera, time, count = stamps["camera"], stamps["time"], stamps["count"]
    share = count / count.groupby(camera).transform("sum")

    midnight = time.eq(time.dt.normalize())
    date_only = midnight & (count.gt(1) | midnight.groupby(camera).transform("mean").gt(0.5))
    lacks_seconds = time.dt.second.eq(0).groupby(camera).transform("all") & share.le(0.5)
    most = np.select(
        [share.eq(1), lacks_seconds], [_MOST_IN_ALL, _MOST_IN_A_MINUTE], _MOST_IN_A_SECOND
    )
    stuck = count.gt(most) & (share.eq(1) | ~date_only)

    code = FAULTS.categories.get_loc
    of_stamps = np.select([stuck, date_only], [code(STUCK), code(DATE_ONLY)], code(""))
    codes = np.full(len(times), code(UNDATED))
    codes[dated] = of_stamps[groups.ngroup()]
    return pd.Series(pd.Categorical.from_codes(codes, dtype=FAULTS), times.index)


def exact_times(frames: pd.DataFrame) -> pd.Series:
    """The times by which photos may be grouped and compared; NaT for the others."""
    return frames["time"].where(frames["time_fault"].eq(""))


def count_time_faults(frames: pd.DataFrame) -> dict[str, int]:
    counts = frames["time_fault"].value_counts(sort=False).drop("")
    return {str(fault): int(count) for fault, count in counts.items() if count}
