"""Gathering what was seen of each burst into the features that a head takes."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from trapline.arrays import Floats
from trapline.data.frames import sequence_edges
from trapline.data.time_faults import exact_times
from trapline.imaging.views import Frame, Tile, best_tile
from trapline.models.heads import DETECTOR_CLASSES, Features, unit
from trapline.prediction.passes import Pass
from trapline.prediction.searching import Search

MAX_TILES_PER_BURST = 32
# Smaller sums would vanish when they are stored in half precision.
_LEAST_WEIGHT = 1e-3
# Most empty bursts, and very few others, leave the finder less sure than this.
_NOTHING_TO_NAME = 0.05


@dataclass
class KeptOfBurst:
    """What one pooled pass has kept of a burst so far. A long burst comes in several parts."""

    tiles: list[Tile] = field(default_factory=list)
    best: list[Tile] = field(default_factory=list)
    summary: Floats | None = None
    found: float = math.nan

    def add(self, each: Pass, search: Search, tiles: list[Tile], limit: int | None) -> None:
        self.tiles = _most_useful(self.tiles + tiles, limit)
        if each.names and not _is_clearly_empty(search):
            self.best = _most_useful(self.best + best_tile(each.names.view, search.frames), 1)
        if each.finder and search.frames and not search.confidence <= self.found:
            self.summary, self.found = search.summary, search.confidence


def describe_bursts(
    each: Pass,
    bursts: list[KeptOfBurst],
    table: pd.DataFrame,
    sequences: Sequence[Sequence[Frame]],
    motion: Floats,
) -> Features:
    crops, whole = _pool(each, bursts)
    found = np.array([burst.found for burst in bursts], np.float32)
    cues = motion, _hours(table), _detected(sequences), found
    return Features(crops, whole, _caption(each, bursts), *cues)


def _is_clearly_empty(search: Search) -> bool:
    return search.confidence < _NOTHING_TO_NAME and not any(each.record for each in search.frames)


def _most_useful(tiles: list[Tile], limit: int | None) -> list[Tile]:
    """The best crop, one whole frame, then the other crops."""
    ranked = sorted(tiles, key=lambda tile: -tile.weight)
    crops = [tile for tile in ranked if not tile.whole]
    wholes = [tile for tile in ranked if tile.whole]
    return (crops[:1] + wholes[:1] + crops[1:])[: limit or MAX_TILES_PER_BURST]


def _pool(each: Pass, bursts: list[KeptOfBurst]) -> tuple[Floats, Floats]:
    """Each burst's `Features.crops` and `Features.whole`; a crop stands in for a missing whole."""
    crops, whole = np.zeros((2, len(bursts), each.width), np.float32)
    vectors = iter(unit(each.run([tile for burst in bursts for tile in burst.tiles])))
    for number, burst in enumerate(bursts):
        for tile, vector in zip(burst.tiles, vectors, strict=False):
            if not tile.whole:
                crops[number] += max(tile.weight, _LEAST_WEIGHT) * vector
            if tile.whole or not whole[number].any():
                whole[number] = vector
    if each.finder:
        nothing = np.zeros(each.finder.engine.shapes[0], np.float32)
        whole = np.stack([nothing if burst.summary is None else burst.summary for burst in bursts])
    return crops, whole


def _caption(each: Pass, bursts: list[KeptOfBurst]) -> Floats:
    """Each burst's `Features.captioned`."""
    if not each.names:
        return np.zeros((len(bursts), 0), np.float32)
    vectors = np.zeros((len(bursts), each.names.width), np.float32)
    tiles = [tile for burst in bursts for tile in burst.best]
    vectors[[bool(burst.best) for burst in bursts]] = unit(each.names.run(tiles))
    return vectors


def _hours(table: pd.DataFrame) -> Floats:
    starts = exact_times(table).to_numpy("datetime64[s]")[sequence_edges(table)[:-1]]
    return np.asarray(
        (starts - starts.astype("datetime64[D]")) / np.timedelta64(1, "h"), np.float32
    )


def _detected(sequences: Sequence[Sequence[Frame]]) -> Floats:
    detected = np.full((len(sequences), len(DETECTOR_CLASSES)), np.nan, np.float32)
    for number, frames in enumerate(sequences):
        boxes = [box for frame in frames for box in frame.boxes or ()]
        # One box shows what is there, but only a record of every frame shows that nothing is.
        if boxes or all(frame.boxes is not None for frame in frames):
            detected[number] = [
                max((box.confidence for box in boxes if box.kind == kind), default=0)
                for kind in DETECTOR_CLASSES
            ]
    return detected
