"""Updating stored records to their images' present names, hashes and times.

`find_links` compares the files with the last snapshot's. Its result is saved in the new snapshot
before `apply_links` changes any record, so an interrupted update is completed on the next open.
"""

import json
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd

from trapline.io.clips import are_clips
from trapline.io.files import atomic_path
from trapline.system.console import log
from trapline.system.hardware import cpu_count
from trapline.system.threads import in_threads
from trapline_survey.decisions.cells import write_labels
from trapline_survey.decisions.placing import (
    IDENTITY,
    Placer,
    combine_matches,
    mark_generic,
    match_in_order,
    match_reencoded_by_name,
    match_unique,
    split_paths,
)
from trapline_survey.decisions.store import Store, entries_table
from trapline_survey.files import has_content_hashes
from trapline_survey.fingerprints import NO_FINGERPRINT, verify_fingerprint
from trapline_survey.folder import DECISIONS, SUGGESTIONS
from trapline_survey.person_flags import read_flag_identities, rekey_flags
from trapline_survey.snapshot import Snapshot
from trapline_train.datasets.content_hash import NO_HASH


def find_links(
    survey: Path, previous: pd.DataFrame | None, snapshot: Snapshot
) -> pd.DataFrame | None:
    """Return each outdated identity in the survey's records, with its `row` in `snapshot`.

    `previous` has the photos of the last snapshot.
    """
    photos = snapshot.photos
    tables = [Store(survey / DECISIONS).read_identities(), read_flag_identities(survey)]
    if (survey / SUGGESTIONS).exists():
        tables.append(pd.read_parquet(survey / SUGGESTIONS, columns=IDENTITY))
    records = (
        pd.concat(tables)[IDENTITY]
        .astype(photos[IDENTITY].dtypes)
        .drop_duplicates(ignore_index=True)
    )
    records = records.drop(match_unique(records, photos, IDENTITY).index).reset_index(drop=True)
    if records.empty:
        return None
    rows = combine_matches(_match_duplicates(records, snapshot), Placer(photos).place(records))
    # A record keeps its hash while the file under its name cannot be read.
    rows = rows[photos["picture"].to_numpy()[rows] != NO_HASH]
    if len(pending := records.drop(rows.index)):
        if previous is None or has_content_hashes(previous):
            tracked = _match_changed_files(
                pending, photos[:0] if previous is None else previous, photos, snapshot.path
            )
        else:
            tracked = _match_format_2_files(pending, previous, photos)
        rows = combine_matches(rows, tracked)
    return records.loc[rows.index].assign(row=rows) if len(rows) else None


def _match_duplicates(records: pd.DataFrame, snapshot: Snapshot) -> pd.Series:
    """Match the records of a file that is now a duplicate to its original."""
    if (duplicates := snapshot.duplicates) is None:
        return pd.Series(dtype=np.intp)
    indices = combine_matches(
        match_unique(records, duplicates, IDENTITY),
        match_unique(records, duplicates.assign(picture=duplicates["tail_hash"]), IDENTITY),
    )
    return indices.map(duplicates["row"])


def report_conflicting_decisions(survey: Path, snapshot: Snapshot) -> None:
    """Name the files with different labels that `apply_links` is about to merge into one image."""
    if snapshot.links is None or snapshot.duplicates is None:
        return
    update = Store(survey / DECISIONS).read(0, 0)
    entries = entries_table(update.entries).sort_values("action", kind="stable")
    entries = entries[~entries["action"].isin(update.undone_by)]
    entries = entries.drop_duplicates(IDENTITY, keep="last")
    rows = combine_matches(
        match_unique(entries, snapshot.links, IDENTITY).map(snapshot.links["row"]),
        match_unique(entries, snapshot.photos, IDENTITY),
    )
    entries = entries.assign(row=rows)[entries.index.isin(rows.index)]
    entries = entries[entries["row"].isin(snapshot.duplicates["row"])]
    conflicts = entries[entries.groupby("row")["labels"].transform("nunique").gt(1)]
    for _, copies in conflicts.groupby("row"):
        descriptions = [
            f"{name} ({write_labels(json.loads(labels)) or 'unchecked'})"
            for name, labels in zip(copies["file_name"], copies["labels"], strict=True)
        ]
        log.warning(
            "Copies of one photo had different decisions. The latest stands: %s, over %s.",
            descriptions.pop(),
            ", ".join(descriptions),
        )


def apply_links(survey: Path, snapshot: Snapshot) -> None:
    """Rewrite the records that `snapshot.links` lists. Idempotent."""
    if snapshot.links is None:
        return
    old = snapshot.links[IDENTITY].reset_index(drop=True)
    new = snapshot.photos[IDENTITY].take(snapshot.links["row"]).reset_index(drop=True)
    if (survey / DECISIONS).exists():
        Store(survey / DECISIONS).relink(old, new)
    rekey_flags(survey, old, new)
    if (survey / SUGGESTIONS).exists():
        suggestions = pd.read_parquet(survey / SUGGESTIONS)
        if len(indices := match_unique(suggestions, old, IDENTITY)):
            for name in IDENTITY:
                suggestions.loc[indices.index, name] = new[name].array[indices.to_numpy()]
            with atomic_path(survey / SUGGESTIONS) as temporary_path:
                suggestions.to_parquet(temporary_path, index=False)


def _match_changed_files(
    records: pd.DataFrame,
    previous: pd.DataFrame,
    photos: pd.DataFrame,
    get_path: Callable[[int], str],
) -> pd.Series:
    """Match the identities that have disappeared to those that have appeared since `previous`."""
    unchanged = match_unique(previous, photos, IDENTITY)
    appeared = split_paths(photos.drop(unchanged))
    if appeared.empty:
        return pd.Series(dtype=np.intp)
    missing = (
        previous[[*IDENTITY, "fingerprint", "status"]]
        .drop(unchanged.index)
        .assign(is_previous=True)
    )
    missing = pd.concat([missing, records.assign(fingerprint=NO_FINGERPRINT, is_previous=False)])
    missing = split_paths(missing.drop_duplicates(IDENTITY, ignore_index=True))
    absent = records[~records["picture"].isin(previous["picture"])]
    generic_hashes = pd.concat(
        [
            *(table["picture"][mark_generic(table)] for table in (previous, photos)),
            absent["picture"][absent.groupby("picture")["taken"].transform("nunique").gt(1)],
        ]
    )
    is_generic = missing["picture"].isin(generic_hashes)
    rows = match_unique(missing[~is_generic], appeared, ["picture"])

    # The other files are searched for in the directory to which their neighbours have moved.
    moves = appeared["directory"][rows].groupby(missing["directory"][rows.index].to_numpy())
    destinations = missing["directory"].map(moves.agg(lambda names: names.mode().iat[0]))
    destinations = destinations.astype("str")
    is_unmoved = destinations.isna()
    missing = missing.assign(directory=destinations.fillna(missing["directory"]))
    reencoded = _match_reencoded(missing.drop(rows.index), appeared.drop(rows), get_path)
    rows = combine_matches(rows, reencoded)
    # A name that has passed to another image shows that the directory holds another card.
    is_replaced = ~is_generic & ~missing.index.isin(rows.index) & is_unmoved
    is_replaced &= missing["file_name"].isin(appeared["file_name"])
    is_same_card = ~missing["directory"].isin(missing["directory"][is_replaced]) | ~is_unmoved
    is_alone = is_unmoved & ~missing["directory"].isin(missing["directory"][~is_generic])
    is_followed = is_same_card & (missing["is_previous"] | ~is_unmoved)
    for is_eligible, keys in (
        (is_followed & ~is_alone, ["picture", "directory", "base_name"]),
        (is_same_card, ["picture", "directory", "taken"]),
        (is_alone, ["picture", "base_name", "taken"]),
        (is_followed, ["picture", "directory", "base_name"]),
    ):
        pending = missing[is_generic & is_eligible & ~missing.index.isin(rows.index)]
        rows = combine_matches(rows, match_in_order(pending, appeared.drop(rows), keys))
    return match_unique(records, missing, IDENTITY).map(rows).dropna()


def _match_reencoded(
    missing: pd.DataFrame, appeared: pd.DataFrame, get_path: Callable[[int], str]
) -> pd.Series:
    """Match the files that keep their name, their capture time and their appearance."""
    # A clock that is stuck, or was reset to 1 January, gives another card the same times.
    is_timed = appeared["time_fault"].eq("") & appeared["taken"].dt.day_of_year.gt(1)
    rows = match_unique(missing, appeared[is_timed], ["directory", "base_name", "taken"])
    before, after = missing.loc[rows.index], appeared.loc[rows]
    pairs = zip(map(get_path, rows), before["fingerprint"], strict=True)
    results = in_threads(lambda pair: verify_fingerprint(*pair), pairs, cpu_count())
    is_similar = np.fromiter(results, bool)
    # The appearance of a video or of a corrupt file cannot be compared.
    is_corrupt = before["status"].ne("ok") | after["status"].ne("ok").to_numpy()
    is_exempt = before["is_previous"] & (are_clips(before["file_name"]) | is_corrupt)
    return rows[is_similar | is_exempt]


def _match_format_2_files(
    records: pd.DataFrame, previous: pd.DataFrame, photos: pd.DataFrame
) -> pd.Series:
    """Match the files that were re-encoded, or whose clock was corrected, before the migration."""
    legacy_photos = photos.assign(picture=photos["tail_hash"])
    rows = match_unique(previous, legacy_photos, ["file_name", "picture"])
    before, after = previous.loc[rows.index], photos.loc[rows].set_axis(rows.index)
    changes = pd.DataFrame({name: after[name] - before[name] for name in ("size", "taken")})
    # Rewriting EXIF changes every file's size alike, whereas other images have other sizes.
    rows = rows[changes["size"].eq(0) | changes.duplicated(keep=False)]
    return combine_matches(
        match_unique(records, previous, IDENTITY).map(rows).dropna(),
        match_reencoded_by_name(records, photos[photos["picture"].ne(NO_HASH)]),
    )
