"""Turning each update's rows into augmented batches, in threads, ahead of the optimizer."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from trapline.arrays import Indices, Pixels
from trapline.system.hardware import cpu_count
from trapline.system.threads import in_threads
from trapline_train.finetuning.augmentation import augment, image_data_generator
from trapline_train.finetuning.order import Update
from trapline_train.finetuning.tiles import Tiles
from trapline_train.recipes.recipe import Recipe


class Batch(NamedTuple):
    """One device's input for one step.

    Always full, so that nothing is compiled twice: repeats with no weight fill any gap.
    """

    pixels: Pixels
    targets: NDArray[np.float32]
    weights: NDArray[np.float32]


@dataclass(frozen=True)
class Feed:
    """Prepares batches for the training loop.

    `replicas` devices share each update, and this process feeds those numbered `own`.
    """

    tiles: Tiles
    targets: NDArray[np.uint8]
    recipe: Recipe
    seed: int
    replicas: int = 1
    own: range = range(1)

    @cached_property
    def _generator(self) -> Any:
        return image_data_generator(self.recipe.training.augmentation)

    def __call__(self, updates: Iterable[Update]) -> Iterator[tuple[Update, list[Batch]]]:
        """Each update and its batches: one for each of our replicas, then the next round."""
        return in_threads(self._prepare, updates, min(cpu_count(), 32))

    def _prepare(self, update: Update) -> tuple[Update, list[Batch]]:
        training = self.recipe.training
        count = math.ceil(training.accumulation / self.replicas) * self.replicas
        size = math.ceil(training.batch_size * training.accumulation / count)
        parts = np.array_split(update.rows, count)
        parts = [rows for at, rows in enumerate(parts) if at % self.replicas in self.own]
        return update, [self._batch(rows, update.epoch, size) for rows in parts]

    def _batch(self, rows: Indices, epoch: int, size: int) -> Batch:
        usable, images = [], []
        for row in rows.tolist():
            if (pixels := self.tiles(row)) is not None:
                seed = int(np.random.SeedSequence([self.seed, epoch, row]).generate_state(1)[0])
                images.append(augment(self._generator, pixels, seed))
                usable.append(row)
        weights = (np.arange(size) < len(usable)).astype(np.float32)
        if not usable:
            view = self.recipe.view
            usable, images = [0], [np.full((view.height, view.width, 3), 128, np.uint8)]
        picks = np.arange(size) % len(usable)
        targets = self.targets[usable][picks].astype(np.float32)
        return Batch(np.stack([images[at] for at in picks]), targets, weights)
