"""All that a model found in a survey's photos, before any person's decisions.

It is kept as one file, so that reviewing needs neither the model nor the cards. `photos` has a row
for each file, with a burst's rows adjacent and in the order in which they were taken:

file_name     its path below the folder of photos
odd_path      the bytes of its whole path, where that is not the folder and `file_name`
position      which of a clip's frames stands for it
burst         its row of `chances`
camera, datetime, time_fault       as in the frames table
time_source   see capture_times.py; absent in older snapshots
`FILE_COLUMNS`                     see files.py
status, damage                     whether it can be used, and if not why
label, confidence, doubts          the model's answer, and why that needs review
by_detector   whether a detector's person or vehicle overruled the model
has_record    whether a detector saw it

A duplicate of one of these files is only in `duplicates`, so that nothing counts it twice.
"""

import io
import json
import os
import zipfile
from dataclasses import asdict, dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from trapline.arrays import Flags, Indices
from trapline.data.frames import Box
from trapline.imaging.photos import USABLE
from trapline.io.files import atomic_path, parse_versioned
from trapline_schema.errors import TraplineError
from trapline_survey.learning.looks import Looks
from trapline_survey.settings import Settings

FORMAT_VERSION = 2
BOX_COLUMNS = ["row", *Box._fields, "counts"]
_TABLES = ("photos", "boxes", "chances", "media", "deployments", "duplicates", "links")


@dataclass(frozen=True)
class Snapshot:
    """`chances` has a column for each label, and `boxes` has `BOX_COLUMNS`, in the order of `row`.

    A box `counts` if it is one more animal.
    `unnameable` labels only stand for "something new". `media` is there for a Camtrap DP package,
    and `deployments` where the user or the package has a table of them. `made_from` is a digest of
    the model and the photos, and is empty where repeating the work might give another result.

    `duplicates` has `file_name`, `FILE_COLUMNS` and the `row` of each one's original. `links` has
    the outdated identities of stored records, each with its image's `row`; see relinking.py.
    `review_thresholds` are the manifest's `review_below` and `review_empty_below`.
    """

    folder: Path
    model_name: str
    unnameable: list[str]
    photos: pd.DataFrame
    boxes: pd.DataFrame
    chances: pd.DataFrame
    media: pd.DataFrame | None = None
    looks: Looks | None = None
    deployments: pd.DataFrame | None = None
    settings: Settings = field(default_factory=Settings)
    made_from: str = ""
    duplicates: pd.DataFrame | None = None
    links: pd.DataFrame | None = None
    review_thresholds: tuple[float, float] | None = None

    @cached_property
    def bursts(self) -> Indices:
        return np.asarray(self.photos["burst"], np.intp)

    @cached_property
    def edges(self) -> Indices:
        """Row numbers such that burst k is rows edges[k] to edges[k + 1]."""
        return self.bursts.searchsorted(np.arange(len(self.chances) + 1))

    @cached_property
    def usable(self) -> Flags:
        return np.asarray(self.photos["status"].isin(USABLE))

    @cached_property
    def firsts(self) -> pd.DataFrame:
        """Each burst's first photo."""
        return self.photos.take(self.edges[:-1]).reset_index(drop=True)

    def rows_of(self, burst: int) -> range:
        return range(self.edges[burst], self.edges[burst + 1])

    def in_any_photo(self, marked: Flags) -> Flags:
        """Mark the bursts that have a marked photo."""
        return np.asarray(np.logical_or.reduceat(marked, self.edges[:-1]))

    def path(self, row: int) -> str:
        odd = self.photos["odd_path"].iat[row]
        return os.fsdecode(odd) if odd else f"{self.folder}/{self.photos['file_name'].iat[row]}"

    def find_rows(self, file_names: pd.Series) -> Indices:
        """Return each file's row, or -1 if it is unknown. A duplicate has its original's row."""
        rows = pd.Index(self.photos["file_name"]).get_indexer(file_names)
        if self.duplicates is not None:
            indices = pd.Index(self.duplicates["file_name"]).get_indexer(file_names)
            rows = np.where(indices < 0, rows, self.duplicates["row"].to_numpy()[indices])
        return np.asarray(rows)

    def list_files(self) -> tuple[list[str], Indices]:
        """Return the path and the row of every file, including the duplicates."""
        rows = np.arange(len(self.photos))
        paths = list(map(self.path, range(len(rows))))
        if self.duplicates is not None:
            paths += [f"{self.folder}/{name}" for name in self.duplicates["file_name"]]
            rows = np.append(rows, self.duplicates["row"])
        return paths, rows

    def add_duplicate_rows(self, images: pd.DataFrame) -> pd.DataFrame:
        """Append its original's row of `images` for each duplicate, and add `duplicate_of`."""
        if self.duplicates is None:
            return images.assign(duplicate_of="")
        rows = images.take(self.duplicates["row"]).reset_index(drop=True)
        rows = rows.assign(duplicate_of=rows["file_name"], file_name=self.duplicates["file_name"])
        return pd.concat([images.assign(duplicate_of=""), rows], ignore_index=True)

    def position(self, row: int) -> int:
        return int(self.photos["position"].iat[row])

    def boxes_of(self, row: int) -> list[Box]:
        start, stop = self._box_columns[0].searchsorted([row, row + 1])
        columns = (column[start:stop].tolist() for column in self._box_columns[1:])
        return list(map(Box, *columns, strict=True))

    @cached_property
    def _box_columns(self) -> list[Any]:
        numbers = (self.boxes[name].to_numpy(float).round(4) for name in Box._fields[:5])
        return [self.boxes["row"].to_numpy(np.intp), *numbers, self.boxes["kind"].to_numpy(object)]


def write_snapshot(path: Path, snapshot: Snapshot) -> None:
    facts = {
        "format_version": FORMAT_VERSION,
        "folder": str(snapshot.folder),
        "model_name": snapshot.model_name,
        "unnameable": snapshot.unnameable,
        "settings": asdict(snapshot.settings),
        "made_from": snapshot.made_from,
        "review_thresholds": snapshot.review_thresholds,
    }
    files = {"facts": json.dumps(facts).encode()}
    for name in _TABLES:
        if (table := getattr(snapshot, name)) is not None:
            files[name] = table.to_parquet(index=False, use_dictionary=name != "chances")
    arrays: dict[str, Any] = {name: np.frombuffer(each, np.uint8) for name, each in files.items()}
    with atomic_path(path) as draft:
        np.savez(draft, **arrays, **(snapshot.looks._asdict() if snapshot.looks else {}))


def read_snapshot(path: Path) -> Snapshot | None:
    """None if there is none, or if it is damaged: `predict` then makes it again."""
    try:
        with np.load(path, allow_pickle=False) as stored:
            facts = parse_versioned(stored["facts"].tobytes(), path, FORMAT_VERSION)
            tables = {
                name: pd.read_parquet(io.BytesIO(stored[name]))
                for name in _TABLES
                if name in stored
            }
            looks = Looks(*(stored[name] for name in Looks._fields)) if "places" in stored else None
    except FileNotFoundError, zipfile.BadZipFile, ValueError, KeyError, EOFError:
        return None
    return Snapshot(
        Path(facts["folder"]),
        facts["model_name"],
        facts["unnameable"],
        **tables,
        looks=looks,
        settings=Settings(**facts["settings"]),
        made_from=facts.get("made_from", ""),
        review_thresholds=tuple(facts.get("review_thresholds") or ()) or None,
    )


def require_snapshot(path: Path) -> Snapshot:
    if not (snapshot := read_snapshot(path)):
        raise TraplineError(
            f"{path} is missing or damaged. Repeat `trapline predict` to finish the survey; "
            "no decision is lost."
        )
    return snapshot
