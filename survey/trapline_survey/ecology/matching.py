"""Matching each image's directory to a row of a deployments table."""

from collections import defaultdict
from collections.abc import Collection, Iterable

import numpy as np
import pandas as pd

from trapline.arrays import Indices

NO_ROW = -1
_NAME_COLUMNS = ("station", "deployment", "camera")
type _Directory = tuple[str, str, str]


def match_rows(table: pd.DataFrame, cards: pd.DataFrame, is_survey_table: bool = False) -> Indices:
    """Return each image's row: by its card, else by its directories, and among several by time.

    `cards` is as `cards_of` returns it. If `is_survey_table`, a row that names a card matches
    only that card.
    """
    groups = cards.groupby(["folder", "card", "camera"]).indices
    matcher = _DirectoryMatcher(table, groups, is_survey_table)
    matched, times = np.full(len(cards), NO_ROW), cards["time"].to_numpy()
    starts, ends = table["start"].to_numpy(), table["end"].to_numpy()
    for directory, indices in groups.items():
        if rows := sorted(matcher.find_rows(directory)):
            column = times[indices, None]
            distances = np.fmax(starts[rows] - column, column - ends[rows]) / np.timedelta64(1, "s")
            matched[indices] = np.array(rows)[np.nan_to_num(distances).clip(0).argmin(axis=1)]
    return matched


def mark_overlapping(rows: pd.DataFrame) -> pd.Series:
    """Mark the rows that start over a day before an earlier one ends, or whose times are blank."""
    rows = rows.sort_values("start")
    is_later = rows["start"].ge(rows["end"].cummax().shift() - pd.Timedelta(days=1))
    return ~is_later & (np.arange(len(rows)) > 0)


def _split_path(directory: _Directory) -> list[str]:
    return directory[0].casefold().split("/") if directory[0] else []


def _is_generic(name: str) -> bool:
    """A number or one letter may equally be a station's, a camera's or a service round's name."""
    return name.isdecimal() or len(name) == 1


class _DirectoryMatcher:
    """Uses each path component for one column only, so that `2/1` is not `1/2`."""

    def __init__(
        self, table: pd.DataFrame, directories: Collection[_Directory], is_survey_table: bool
    ):
        self._table = table
        self._card_rows: dict[str, set[int]] = defaultdict(set)
        self._rows: dict[str, dict[str, set[int]]] = {name: {} for name in _NAME_COLUMNS}
        for index, row in enumerate(table[list(_NAME_COLUMNS)].to_dict("records")):
            self._card_rows[row["deployment"]].add(index)
            for column in () if is_survey_table and row["deployment"] else _NAME_COLUMNS:
                if row[column]:
                    self._rows[column].setdefault(row[column].casefold(), set()).add(index)
        self._station_depth = self._find_station_depth(map(_split_path, directories))

    def _find_station_depth(self, paths: Iterable[list[str]]) -> int | None:
        """Return the outermost depth with the most stations, unless another column has more."""
        names_by_depth: dict[int, set[str]] = defaultdict(set)
        for path in paths:
            for depth, name in enumerate(path):
                names_by_depth[depth].add(name)
        station_counts = {}
        for depth, names in sorted(names_by_depth.items()):
            stations, *others = (names & self._rows[column].keys() for column in _NAME_COLUMNS)
            if stations and not any(stations < other for other in others):
                station_counts[depth] = len(stations)
        return max(station_counts, key=station_counts.__getitem__, default=None)

    def find_rows(self, directory: _Directory) -> set[int]:
        _, card, camera = directory
        if (rows := self._card_rows.get(card)) and self._is_unambiguous(rows):
            return rows
        path = _split_path(directory)
        full_names = [
            name.casefold() for name in (card, camera) if name.casefold() not in path and name
        ]
        station_names = [
            *full_names,
            *(name for depth, name in enumerate(path) if depth == self._station_depth),
            *(name for name in path if not _is_generic(name)),
        ]
        names = [*full_names, *path]
        if station := next((name for name in station_names if name in self._rows["station"]), ""):
            names.remove(station)
            rows = self._rows["station"][station]
            for column in ("deployment", "camera"):
                rows = rows & self._get_rows(column, names) or rows
            return rows
        if self._station_depth is not None:  # The table lacks this station.
            names = [name for name in names if not _is_generic(name)]
        deployments, cameras = self._get_rows("deployment", names), self._get_rows("camera", names)
        candidates = (deployments & cameras, deployments, cameras)
        return next((rows for rows in candidates if rows and self._is_unambiguous(rows)), set())

    def _get_rows(self, column: str, names: list[str]) -> set[int]:
        return set().union(*(self._rows[column].get(name, ()) for name in names))

    def _is_unambiguous(self, rows: set[int]) -> bool:
        """Whether `rows` are of one station, or follow each other as a moved camera's do."""
        if len(rows) == 1:
            return True
        candidates = self._table.take(sorted(rows))
        return candidates["station"].nunique() == 1 or not mark_overlapping(candidates).any()
