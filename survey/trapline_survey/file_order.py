"""The order in which a camera wrote its files, according to the counter in their names."""

import numpy as np
import pandas as pd

from trapline.io.clips import are_clips

NO_NUMBER = -1
# Three to five digits. Longer runs are timestamps, and shorter ones are not a camera's.
_NUMBERED_STEM = r"(?:.*[^0-9])?[0-9]{3,5}"
# IMG_0001.JPG and VID_0002.MP4 may share one counter.
_CAMERA_PREFIX = r"[A-Za-z_]{0,5}"


def parse_file_order(names: pd.Series, directories: pd.Series) -> pd.DataFrame:
    """Return each file's `number`, its `series` (the files that share a counter) and its `rank`.

    `rank` orders the files by directory, series, number and name. `is_parallel` marks the videos
    of a series in which a video has an image's number: these may have a counter of their own.
    """
    stems = names.str.replace(r"^.*/|\.[^./]*$", "", regex=True)
    prefixes = stems.str.rstrip("0123456789")
    digits = stems.str.replace(r"^.*[^0-9]", "", regex=True)
    digits = digits.where(stems.str.fullmatch(_NUMBERED_STEM), str(NO_NUMBER))
    numbers = digits.astype("int64[pyarrow]").to_numpy(np.int64)
    directory_codes = directories.factorize(sort=True)[0]
    prefix_codes, unique_prefixes = prefixes.factorize(sort=True)
    may_share = np.asarray(unique_prefixes.str.fullmatch(_CAMERA_PREFIX))[prefix_codes]
    may_share &= numbers != NO_NUMBER
    is_repeated = pd.Series(directory_codes * 100_000 + numbers)[may_share].duplicated()
    may_share &= ~np.isin(directory_codes, directory_codes[may_share][is_repeated])
    series = directory_codes * (len(unique_prefixes) + 1) + np.where(may_share, 0, prefix_codes + 1)
    by_name = names.argsort().to_numpy()
    ranks = np.empty(len(names), np.intp)
    ranks[by_name[np.lexsort((numbers[by_name], series[by_name]))]] = np.arange(len(names))
    is_video, keys = np.asarray(are_clips(names)), series * 100_000 + numbers
    is_paired = np.isin(keys[is_video], keys[~is_video & (numbers != NO_NUMBER)])
    is_parallel = is_video & np.isin(series, series[is_video][is_paired])
    columns = {"series": series, "number": numbers, "rank": ranks, "is_parallel": is_parallel}
    return pd.DataFrame(columns, names.index)
