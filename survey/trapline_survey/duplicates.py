"""Finding the files that duplicate another, as when a card that was not erased is copied twice."""

import numpy as np
import pandas as pd

from trapline.system.console import log
from trapline_schema.errors import name_some
from trapline_survey.files import FILE_COLUMNS
from trapline_survey.fingerprints import NO_FINGERPRINT
from trapline_train.datasets.content_hash import NO_HASH

# The number of images that must differ by one interval to show that a copy's clock was corrected.
_MIN_SHIFTED_IMAGES = 3
# A card with a smaller fraction of another's images, up to its own last one, is a selection.
_MIN_COVERAGE = 0.5
_COPY_NAME = r"(?i)cop(?:y|ie|ia)|kopie|backup|duplicate"
_NO_SHIFT = pd.Timedelta(0)


def split_duplicates(
    files: pd.DataFrame, previous_originals: pd.Series | None
) -> tuple[pd.DataFrame, pd.DataFrame | None]:
    """Return the originals among `files`, and the duplicates, each with its `original`'s name.

    `files` has `name`, `folder`, `card` and `FILE_COLUMNS`. `previous_originals` has the names that
    the last run counted.
    """
    is_candidate = files["picture"].duplicated(keep=False) & files["picture"].ne(NO_HASH)
    if not is_candidate.any():
        return files, None
    copies = _assign_capture_ids(files[is_candidate])
    copies = copies[copies["capture"].duplicated(keep=False)]
    if copies.empty:
        return files, None
    ranked = _rank_copies(copies, files, previous_originals)
    ranked["original"] = ranked.groupby("capture")["name"].transform("first")
    duplicates = ranked[ranked["name"].ne(ranked["original"])].sort_index()
    log.warning(
        "%d files duplicate another, and each photo counts once; images.csv names them in its "
        "column duplicate_of: %s.",
        len(duplicates),
        name_some(duplicates["name"] + " = " + duplicates["original"]),
    )
    duplicates = duplicates.rename(columns={"name": "file_name"})
    return (
        files.drop(duplicates.index).reset_index(drop=True),
        duplicates[["file_name", "original", *FILE_COLUMNS]].reset_index(drop=True),
    )


def _assign_capture_ids(files: pd.DataFrame) -> pd.DataFrame:
    """Add `capture`, which is equal for the copies of one exposure, and the clock's `shift`.

    Different exposures may have equal pixels: a uniform image, or an error frame that recurs in a
    directory. Those are copies only between directories that also share other images.
    """
    time_counts = files.groupby(["picture", "folder"])["taken"].transform("nunique")
    is_generic = files["fingerprint"].eq(NO_FINGERPRINT) | time_counts.gt(1)
    is_generic = is_generic.groupby(files["picture"]).transform("any")
    images = files[~is_generic].sort_values("folder")
    first = images.groupby("picture")[["folder", "taken"]].transform("first", skipna=False)
    shifts = (images["taken"] - first["taken"]).fillna(_NO_SHIFT)
    votes = images.groupby(["folder", first["folder"].rename("source"), shifts.rename("shift")])
    shifts = shifts.where(votes["picture"].transform("nunique").ge(_MIN_SHIFTED_IMAGES), _NO_SHIFT)
    images = images.assign(shift=shifts, time=images["taken"] - shifts)
    captures = images.groupby(["picture", "time"], dropna=False)
    images = images.assign(capture=captures.ngroup(), source=captures["folder"].transform("first"))

    sources = images.sort_values("source").drop_duplicates("folder").set_index("folder")
    generic = files[is_generic].sort_values("name").join(sources[["source", "shift"]], on="folder")
    generic = generic.dropna(subset="source")
    generic["time"] = generic["taken"] - generic["shift"]
    # A burst may have several black frames in one second.
    generic["frame"] = generic.groupby(["picture", "time", "folder"], dropna=False).cumcount()
    numbers = generic.groupby(["picture", "time", "source", "frame"], dropna=False).ngroup()
    return pd.concat([images, generic.assign(capture=numbers + len(images))])


def _rank_copies(
    copies: pd.DataFrame, files: pd.DataFrame, previous_originals: pd.Series | None
) -> pd.DataFrame:
    """Sort `copies` so that each capture's original comes first.

    The original is in the first download, which ends earliest: a later one adds new images, and
    perhaps from another station. Among equal downloads the previous original stays.
    """
    files = files[files["card"].isin(copies["card"].unique())]
    shifts = files["folder"].map(copies.groupby("folder")["shift"].first()).astype("m8[us]")
    times = (files["taken"] - shifts.fillna(_NO_SHIFT)).groupby(files["card"])
    cards = times.agg(end="max", file_count="size")
    cards["copied_at"] = files.groupby("card")["changed"].min()
    card_times = {card: np.sort(values.to_numpy()) for card, values in times}
    pairs = copies[["card"]].assign(first=copies.groupby("capture")["card"].transform("min"))
    pairs = pairs.drop_duplicates()
    selections = set()
    for _, rivals in pairs.groupby("first")["card"]:
        for card in rivals:
            end = cards["end"][card].to_datetime64()
            count = max(card_times[rival].searchsorted(end, "right") for rival in rivals)
            if cards["file_count"][card] < _MIN_COVERAGE * count:
                selections.add(card)
    names = copies["name"]
    previous = pd.Index([] if previous_originals is None else previous_originals, "str")
    ranked = copies.join(cards, on="card").assign(
        is_selection=copies["card"].isin(selections),
        is_new=previous.get_indexer(names) < 0,
        is_named_copy=names.str.contains(_COPY_NAME),
        name_length=names.str.len(),
    )
    # Without times, the smaller card is the earlier one.
    ranked["undated_count"] = ranked["file_count"].where(ranked["end"].isna(), 0)
    ranked["is_selection"] &= ranked["end"].notna()
    order = ["is_selection", "end", "undated_count", "is_new", "is_named_copy", "copied_at"]
    return ranked.sort_values([*order, "name_length", "name"])


def attach_original_rows(
    duplicates: pd.DataFrame | None, photos: pd.DataFrame
) -> pd.DataFrame | None:
    """Replace each duplicate's `original` with that file's `row` in `photos`."""
    if duplicates is None:
        return None
    rows = pd.Index(photos["file_name"]).get_indexer(duplicates["original"])
    return duplicates.drop(columns="original").assign(row=rows)
