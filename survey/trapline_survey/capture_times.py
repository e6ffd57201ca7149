"""Each file's capture time, from the most reliable source that it has."""

import numpy as np
import pandas as pd

from trapline.io.clips import are_clips
from trapline_survey.file_order import NO_NUMBER
from trapline_train.datasets.clips import with_file_dates

EXIF, CONTAINER, FILE_NAME = "EXIF", "container", "file name"
ADJACENT_IMAGE, FILE_DATE = "adjacent photo", "file date"

_TIME_IN_NAME = (
    r"^(?:.*[^0-9])?((?:19|20)[0-9]{2})[-_.]?([01][0-9])[-_.]?([0-3][0-9])(?:[-_ T.]*| at )"
    r"([0-2][0-9])(?:([0-5][0-9])([0-5][0-9])|[-_.:h]([0-5][0-9])[-_.:m]([0-5][0-9]))"
    r"(?:[0-9]{3})?(?:[^0-9].*)?$"
)
_MERIDIEM = "(?i)[0-9]{{2}}[ _\u202f]?{}m(?:[^a-z0-9]|$)"
_MAX_ZONE_OFFSET, _ZONE_STEP = pd.Timedelta(hours=14, minutes=5), pd.Timedelta(minutes=30)
# From a trigger's image to the timestamp of its video.
_MAX_VIDEO_DELAY = pd.Timedelta(seconds=60)
_MAX_FILE_DATE_DISTANCE = pd.Timedelta(days=30)
# File dates that all lie within this are those of one copy operation.
_MAX_COPY_DURATION = pd.Timedelta(hours=1)


def resolve_capture_times(files: pd.DataFrame) -> pd.DataFrame:
    """Return each file's `time`, its `time_source`, and whether that `is_copy_date`.

    `files` has `name`, `path`, `card`, `taken`, `modified` and the columns of `parse_file_order`.
    An image uses EXIF, then its name. A video uses its name, then its container, which may be in
    UTC, then the adjacent image, then its file date.
    """
    is_video = are_clips(files["name"])
    name_times = _parse_name_times(files["name"][is_video | files["taken"].isna()])
    name_times = name_times.reindex(files.index)
    times = name_times.fillna(files["taken"])
    sources = pd.Series(EXIF, files.index, "str").mask(is_video, CONTAINER)
    sources = sources.mask(name_times.notna(), FILE_NAME)
    is_copy_date = pd.Series(False, files.index)
    if (is_pending := is_video & name_times.isna()).any():
        files = files.assign(time=times)
        images = files[~is_video & times.notna()]
        videos = _join_adjacent_images(files[is_pending], images)
        times.update(_convert_container_times(videos[videos["time"].notna()]))
        undated = videos[videos["time"].isna()]
        inferred = _infer_from_adjacent_images(undated).dropna()
        remaining = undated.drop(inferred.index)
        file_dates = with_file_dates(remaining["time"], remaining["path"]).dropna()
        times.update(inferred)
        is_copy_date.update(_find_copy_dates(file_dates, files.assign(time=times), images))
        times.update(file_dates)
        sources[inferred.index], sources[file_dates.index] = ADJACENT_IMAGE, FILE_DATE
    times = times.astype(files["taken"].dtype)  # The keys of saved results hash the raw integers.
    return pd.DataFrame(
        {"time": times, "time_source": sources.mask(times.isna(), ""), "is_copy_date": is_copy_date}
    )


def _parse_name_times(names: pd.Series) -> pd.Series:
    base_names = names.str.replace(r"^.*/", "", regex=True)
    base_names = base_names[base_names.str.match(_TIME_IN_NAME)]
    texts = base_names.str.replace(_TIME_IN_NAME, r"\1-\2-\3 \4:\5\7:\6\8", regex=True)
    times = pd.to_datetime(texts, format="ISO8601", errors="coerce").astype("datetime64[us]")
    hours, half_day = times.dt.hour, pd.Timedelta(hours=12)
    is_am, is_pm = (base_names.str.contains(_MERIDIEM.format(letter)) for letter in "ap")
    times = times.mask(is_am & hours.eq(12), times - half_day)
    times = times.mask(is_pm & hours.between(1, 11), times + half_day)
    # A counter after a date, as in 20240501_000001, starts at midnight and stays in its first hour.
    directories = names[times.index].str.replace(r"[^/]*$", "", regex=True)
    seconds = (times - times.dt.normalize()).dt.total_seconds().groupby(directories)
    return times.mask(seconds.transform("min").lt(60) & seconds.transform("max").lt(3600))


def _get_modification_times(files: pd.DataFrame) -> pd.Series:
    """Return the files' modification times, in UTC."""
    return files["modified"].astype("datetime64[ns]").astype("datetime64[us]")


def _has_original_file_date(times: pd.Series, modification_times: pd.Series) -> pd.Series:
    return (modification_times - times).abs().le(_MAX_ZONE_OFFSET)


def _join_adjacent_images(videos: pd.DataFrame, images: pd.DataFrame) -> pd.DataFrame:
    """Add the `number`, `time` and `mtime` of the `previous_` and `next_` image of each series.

    Also add the `first_mtime` and `last_mtime` of the series' images.
    """
    images = images[images["number"].ne(NO_NUMBER)].sort_values("number")
    images = images[["series", "number", "time"]].assign(mtime=_get_modification_times(images))
    videos = videos.assign(mtime=_get_modification_times(videos)).sort_values("number")
    for prefix, direction in (("previous_", "backward"), ("next_", "forward")):
        videos = pd.merge_asof(
            videos,
            images.set_index("series").add_prefix(prefix).reset_index(),
            left_on="number",
            right_on=f"{prefix}number",
            by="series",
            direction=direction,
        ).set_axis(videos.index)
    spans = images.groupby("series")["mtime"].agg(first_mtime="min", last_mtime="max")
    videos = videos.join(spans, on="series")
    videos.loc[videos["number"].eq(NO_NUMBER), ["next_number", "next_time"]] = np.nan, pd.NaT
    return videos.assign(
        follows_image=(videos["number"] - videos["previous_number"]).le(1),
        precedes_image=(videos["next_number"] - videos["number"]).le(1),
    )


def _convert_container_times(videos: pd.DataFrame) -> pd.Series:
    """Subtract the zone offset by which most of a card's videos differ from their images."""
    paired = videos[videos["follows_image"]]
    differences = paired["time"] - paired["previous_time"]
    offsets = differences.dt.round(_ZONE_STEP)
    is_zone = (differences - offsets).abs().le(_MAX_VIDEO_DELAY)
    is_zone &= offsets.abs().le(_MAX_ZONE_OFFSET)
    cards = paired["card"]
    vote_counts = is_zone.groupby([cards, offsets]).transform("sum")
    is_majority = 2 * vote_counts > offsets.groupby(cards).transform("size")
    card_offsets = offsets.where(is_majority).groupby(cards).first().reindex(videos["card"])
    return videos["time"] - card_offsets.fillna(pd.Timedelta(0)).set_axis(videos.index)


def _infer_from_adjacent_images(videos: pd.DataFrame) -> pd.Series:
    """Return the adjacent image's time, plus the interval between the files if that is intact."""
    previous_times, next_times = videos["previous_time"], videos["next_time"]
    elapsed = (videos["mtime"] - videos["previous_mtime"]).dt.floor("s")
    is_intact = _has_original_file_date(previous_times, videos["previous_mtime"])
    is_in_order = elapsed.between(
        pd.Timedelta(0), (next_times - previous_times).fillna(_MAX_FILE_DATE_DISTANCE)
    )
    # With a counter of its own, a video may be from any time in its series.
    is_in_span = videos["mtime"].between(
        videos["first_mtime"] - _MAX_FILE_DATE_DISTANCE,
        videos["last_mtime"] + _MAX_FILE_DATE_DISTANCE,
    )
    is_intact &= is_in_order | (videos["is_parallel"] & is_in_span)
    adjacent_times = previous_times.where(videos["follows_image"])
    adjacent_times = adjacent_times.fillna(next_times.where(videos["precedes_image"]))
    return (previous_times + elapsed).where(is_intact, adjacent_times)


def _find_copy_dates(file_dates: pd.Series, files: pd.DataFrame, images: pd.DataFrame) -> pd.Series:
    """Mark the `file_dates` that the times of their card's other `files` do not corroborate."""
    cards = files["card"][file_dates.index]
    spans = files.groupby("card")["time"].agg(["min", "max"]).reindex(cards).set_axis(cards.index)
    is_original = _has_original_file_date(images["time"], _get_modification_times(images))
    fractions = is_original.groupby(images["card"]).mean()
    keeps_dates = cards.isin(fractions.index[fractions.gt(0.5)])
    margins = pd.Series(_MAX_ZONE_OFFSET, cards.index).mask(keeps_dates, _MAX_FILE_DATE_DISTANCE)
    is_in_span = file_dates.between(spans["min"] - margins, spans["max"] + margins)
    by_card = file_dates.groupby(cards)
    is_spread = (by_card.transform("max") - by_card.transform("min")).gt(_MAX_COPY_DURATION)
    return ~(is_in_span | (spans["min"].isna() & is_spread))
