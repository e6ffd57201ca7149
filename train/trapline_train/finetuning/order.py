"""The order in which frames are learned from. It depends on the seed alone, not on the hardware."""

import math
import re
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd

from trapline.arrays import Indices
from trapline_train.recipes.recipe import Training


class Update(NamedTuple):
    """The rows of one step of the optimizer.

    `number` and `epoch` count from 0. `ends_season` is set in season order only.
    """

    number: int
    epoch: int
    rows: Indices
    ends_season: str | None


def seasons_in_order(frames: pd.DataFrame) -> list[str]:
    """The seasons from first to last: by their photos' times, else by name, with S2 before S10."""
    times = frames.groupby("season")["time"].median()
    names = sorted(times.index, key=lambda name: re.sub(r"\d+", lambda n: n[0].zfill(12), name))
    return names if times.hasnans else sorted(names, key=times.get)


class Order:
    """Deals the training rows into updates.

    Each epoch shows each of `rows` once, in updates of as even a size as can be.
    """

    def __init__(self, frames: pd.DataFrame, rows: Indices, training: Training, seed: int) -> None:
        self._training, self._seed = training, seed
        self._chunks: dict[str | None, Indices] = {None: rows}
        if training.order == "seasons":
            used = frames[["season", "time"]].iloc[rows]
            self._chunks = {name: rows[used["season"].eq(name)] for name in seasons_in_order(used)}
        self.updates_per_epoch = sum(map(self._update_count, self._chunks.values()))

    def _update_count(self, rows: Indices) -> int:
        return math.ceil(len(rows) / (self._training.batch_size * self._training.accumulation))

    def updates(self, start: int = 0) -> Iterator[Update]:
        for epoch in range(start // self.updates_per_epoch, self._training.epochs):
            random = np.random.default_rng([self._seed, epoch])
            number = epoch * self.updates_per_epoch
            for season, rows in self._chunks.items():
                shuffled, count = random.permutation(rows), self._update_count(rows)
                for at in range(count):
                    if number >= start:
                        part = shuffled[at * len(rows) // count : (at + 1) * len(rows) // count]
                        yield Update(number, epoch, part, season if at == count - 1 else None)
                    number += 1
