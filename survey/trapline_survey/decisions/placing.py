"""Finding the image that a stored record is about: a decision, a suggestion or a flag."""

from functools import cached_property

import numpy as np
import pandas as pd

from trapline_survey.files import has_content_hashes
from trapline_survey.fingerprints import NO_FINGERPRINT
from trapline_train.datasets.cards import folders_of
from trapline_train.datasets.content_hash import NO_HASH

IDENTITY = ["file_name", "picture", "taken"]


class Placer:
    """Matches a record by its content hash, `picture`, and its `file_name` or when it was `taken`.

    Pixels that several exposures may share, such as a black frame's, need all three. A name alone
    is used only while a file cannot be read. `predict` follows the other changes to a file, and
    updates the records; see relinking.py.
    """

    def __init__(self, photos: pd.DataFrame) -> None:
        self._photos = photos.filter(
            [*IDENTITY, "fingerprint", "tail_hash", "has_distinctive_tail"]
        ).reset_index(drop=True)
        self._names = pd.Index(photos["file_name"].to_numpy(object), dtype=object)

    @cached_property
    def _distinctive_photos(self) -> pd.DataFrame:
        return self._photos[~mark_generic(self._photos)]

    def place(self, records: pd.DataFrame) -> pd.Series:
        """Return the row of each record's image, under its index in `records`, if it has one."""
        records, photos = records[IDENTITY].reset_index(drop=True), self._photos
        rows = self._names.get_indexer(records["file_name"].to_numpy(object))
        named = photos[["picture", "taken"]].take(rows).set_axis(records.index)
        is_exact = records["picture"].eq(named["picture"]) & mark_equal_times(records, named)
        is_exact &= rows >= 0
        if is_exact.all():
            return pd.Series(rows)
        is_unreadable = (rows >= 0) & (
            records["picture"].eq(NO_HASH) | named["picture"].eq(NO_HASH)
        )
        pending = records[~is_exact & records["picture"].ne(NO_HASH)]
        # Every action repeats the identity of its image.
        codes = pending.groupby(IDENTITY, dropna=False, sort=False).ngroup()
        matches = codes.map(
            self._match_changed(pending[~codes.duplicated()].reset_index(drop=True))
        )
        by_name = pd.Series(rows)[is_exact | is_unreadable]
        return combine_matches(matches.dropna(), by_name).sort_index()

    def _match_changed(self, records: pd.DataFrame) -> pd.Series:
        photos = self._photos
        if not has_content_hashes(photos):
            # Until `predict` reads the files, any tail may be an info bar.
            unique = photos[~photos["picture"].duplicated(keep=False)]
            return combine_matches(
                _match_by_tail(records, photos.assign(has_distinctive_tail=False)),
                match_unique(records.dropna(subset="taken"), unique, ["picture", "taken"]),
                match_reencoded_by_name(records, photos),
            )
        rows = combine_matches(
            match_unique(records, self._distinctive_photos, ["picture", "taken"]),
            match_unique(records, self._distinctive_photos, ["picture", "file_name"]),
        )
        legacy_photos = photos.assign(picture=photos["tail_hash"])
        return combine_matches(rows, _match_by_tail(records.drop(rows.index), legacy_photos))


def mark_generic(photos: pd.DataFrame) -> pd.Series:
    """Mark the images whose pixels do not identify one exposure."""
    return photos["fingerprint"].eq(NO_FINGERPRINT) | photos["picture"].duplicated(keep=False)


def mark_equal_times(first: pd.DataFrame, second: pd.DataFrame) -> pd.Series:
    return first["taken"].eq(second["taken"]) | (first["taken"].isna() & second["taken"].isna())


def combine_matches(*matches: pd.Series) -> pd.Series:
    """Keep each record's first match."""
    rows = pd.concat([match.astype(np.intp) for match in matches])
    return rows[~rows.index.duplicated()]


def split_paths(table: pd.DataFrame) -> pd.DataFrame:
    """Add the `directory` and the `base_name` of each `file_name`."""
    names = table["file_name"].astype("str")
    return table.assign(
        directory=folders_of(names), base_name=names.str.replace(r"^.*/", "", regex=True)
    )


def match_unique(records: pd.DataFrame, photos: pd.DataFrame, keys: list[str]) -> pd.Series:
    """Return, under each record's index, the index of the only image with the same `keys`."""
    candidates = photos[keys].drop_duplicates(keep=False).reset_index(names="row")
    pairs = records[keys].reset_index(names="record").merge(candidates, on=keys)
    return pd.Series(pairs["row"].to_numpy(np.intp), pairs["record"].to_numpy(np.intp))


def match_in_order(records: pd.DataFrame, photos: pd.DataFrame, keys: list[str]) -> pd.Series:
    """Match in the order of their names the records and images of equally large `keys` groups."""

    def rank_files(table: pd.DataFrame) -> pd.DataFrame:
        groups = table.sort_values("file_name").groupby(keys, dropna=False)["file_name"]
        return table.assign(rank=groups.cumcount(), group_size=groups.transform("size"))

    return match_unique(rank_files(records), rank_files(photos), [*keys, "rank", "group_size"])


def match_reencoded_by_name(records: pd.DataFrame, photos: pd.DataFrame) -> pd.Series:
    """Format 2 stored no fingerprint, so a re-encoded image is matched by its name and time."""
    return match_unique(records.dropna(subset="taken"), photos, ["file_name", "taken"])


def _match_by_tail(records: pd.DataFrame, photos: pd.DataFrame) -> pd.Series:
    """Match the records of format 2. `picture` is the tail hash on both sides.

    A tail that encodes an info bar is no evidence without the capture time.
    """
    records = records[records["picture"].isin(photos["picture"])]
    if records.empty:
        return pd.Series(dtype=np.intp)
    exact = match_unique(records, photos, IDENTITY)
    records = split_paths(records.drop(exact.index))
    photos = split_paths(photos[photos["picture"].isin(records["picture"])])
    photos = photos[photos["has_distinctive_tail"] | photos["taken"].notna()]
    keys = ["picture", "taken"]
    rows = combine_matches(exact, match_unique(records, photos, [*keys, "base_name"]))
    # The frames of a burst share their tail and their second, and differ only in their numbers.
    renamed = match_in_order(
        records.drop(rows.index, errors="ignore"), photos.drop(rows, errors="ignore"), keys
    )
    old_names, new_names = (
        names.str.replace(r"\d", "0", regex=True).to_numpy()
        for names in (records["base_name"][renamed.index], photos["base_name"][renamed])
    )
    distinctive = photos[photos["has_distinctive_tail"]]
    rows = combine_matches(
        rows,
        match_unique(records, distinctive, keys),
        renamed[old_names != new_names],
        match_unique(records, distinctive, ["picture", "file_name"]),
    )
    return combine_matches(rows, _match_shifted(records.drop(rows.index, errors="ignore"), photos))


def _match_shifted(records: pd.DataFrame, photos: pd.DataFrame) -> pd.Series:
    """Match by name and tail where several triggers moved by one interval: a corrected clock."""
    rows = match_unique(records, photos, ["picture", "file_name"])
    records = records.loc[rows.index]
    shifts = photos["taken"][rows].set_axis(rows.index) - records["taken"]
    groups = [records["directory"], shifts]
    # Two time-lapse cards are also one interval apart, but their triggers share their seconds.
    seconds = records["taken"].dt.second.groupby(records["taken"].dt.floor("min")).transform("min")
    return rows[seconds.groupby(groups).transform("nunique").ge(2)]
