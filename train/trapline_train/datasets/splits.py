"""Setting data aside for validation, and cutting it into folds. No sequence is ever divided."""

import warnings
from dataclasses import dataclass
from typing import Literal

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from trapline.arrays import Flags, Indices
from trapline.data.frames import sequence_edges
from trapline.data.labels import EMPTY
from trapline_schema.errors import TraplineError
from trapline_train.datasets.dataset import Dataset

Unit = Literal["season", "location", "day", "sequence"]

# The published location heuristic.
BUSY_LOCATION_SHARE, VALIDATION_SHARE_OF_CLASS = 0.01, 0.05
MIN_LOCATIONS, MIN_IMAGES = 6, 30
NOT_SPECIES = (EMPTY, "start", "end", "unknown", "unidentifiable")

FALLBACK_SHARE = 0.15
_MOST_GROUPS = 2000


@dataclass(frozen=True)
class Split:
    """Which frames train and which validate. A class seen only in validation is in neither."""

    training: Flags
    validation: Flags
    method: str


def group_numbers(frames: pd.DataFrame, unit: Unit) -> Indices:
    """Number each frame's group, by its sequence's first frame.

    A sequence whose season, location or day is unknown is a group of its own.
    """
    edges = sequence_edges(frames)
    key = frames["time" if unit == "day" else unit].iloc[edges[:-1]]
    codes, names = (key.dt.floor("D") if unit == "day" else key.mask(key.eq(""))).factorize()
    codes[codes < 0] = len(names) + np.arange((codes < 0).sum())
    return np.repeat(codes, np.diff(edges))


def is_known(frames: pd.DataFrame, unit: Unit) -> bool:
    values = frames["time"].dropna().dt.floor("D") if unit == "day" else frames[unit]
    return len(set(values.unique()) - {""}) > 1


def coarsest_unit(frames: pd.DataFrame, folds: int) -> Unit:
    """What folds should keep whole: locations, else days, where there are enough to fill them."""
    if frames["location"].nunique() >= folds:
        return "location"
    return "day" if frames["time"].dt.floor("D").nunique() >= folds else "sequence"


def split_for_validation(dataset: Dataset, seed: int, most_frames: int | None = None) -> Split:
    """Set whole locations, days or sequences aside: about `most_frames` at most, if given."""
    if most_frames == 0:
        return Split(
            np.ones(len(dataset.frames), bool), np.zeros(len(dataset.frames), bool), "none"
        )
    random = np.random.default_rng(seed)
    units: tuple[Unit, ...] = ("location", "day", "sequence")
    for unit in (unit for unit in units if is_known(dataset.frames, unit)):
        groups = group_numbers(dataset.frames, unit)
        sizes, counts = np.bincount(groups), _class_counts(dataset, groups)
        if unit == "location" and (held := _published(sizes, counts, dataset.labels, random)).any():
            held = random_groups(held, sizes, most_frames)
            only_held = (counts[~held].sum(axis=0) == 0) & (counts.sum(axis=0) > 0)
            removed = dataset.targets[:, only_held].any(axis=1)
            if (validation := held[groups] & ~removed).any():
                return Split(~held[groups], validation, "locations, by the published heuristic")
        if (held := _keeping_every_class(sizes, counts, random)).any():
            held = random_groups(held, sizes, most_frames)
            return Split(~held[groups], held[groups], f"whole {unit}s")
    raise TraplineError(
        f"{dataset.source} is too small to set any of it aside for validation: "
        "at least one label needs two sequences."
    )


def random_groups(held: Flags, sizes: Indices, most: int | None) -> Flags:
    """Random groups of those held: the fewest that reach `most` frames."""
    groups = np.random.default_rng(0).permutation(np.flatnonzero(held))
    before = np.cumsum(sizes[groups]) - sizes[groups]
    return np.isin(np.arange(len(held)), groups[before < (most or np.inf)])


def sample_sequences(dataset: Dataset, among: Flags, most_frames: int) -> Dataset:
    edges = sequence_edges(dataset.frames)
    chosen = random_groups(among[edges[:-1]], np.diff(edges), most_frames)
    return dataset.subset(np.repeat(chosen, np.diff(edges)))


def _class_counts(dataset: Dataset, groups: Indices) -> Indices:
    rows, columns = np.nonzero(dataset.targets)
    shape = (int(groups.max()) + 1, len(dataset.labels))
    cells = groups[rows] * shape[1] + columns
    return np.bincount(cells, minlength=shape[0] * shape[1]).reshape(shape)


def _published(
    sizes: Indices,
    counts: Indices,
    labels: tuple[str, ...],
    random: np.random.Generator,
) -> Flags:
    assigned = sizes > BUSY_LOCATION_SHARE * sizes.sum()
    held = np.zeros(len(sizes), bool)
    for label, images in zip(labels, counts.T, strict=True):
        seen_at = np.flatnonzero(images)
        if label in NOT_SPECIES or len(seen_at) < MIN_LOCATIONS or images.sum() < MIN_IMAGES:
            continue
        for location in random.permutation(seen_at[~assigned[seen_at]]):
            held[location] = images[held].sum() < VALIDATION_SHARE_OF_CLASS * images.sum()
        assigned[seen_at] = True
    return held


def _keeping_every_class(sizes: Indices, counts: Indices, random: np.random.Generator) -> Flags:
    """Hold random groups, passing over those that would leave a class under half of its frames."""
    held = np.zeros(len(sizes), bool)
    spare, wanted = counts.sum(axis=0) // 2, FALLBACK_SHARE * sizes.sum()
    for group in random.permutation(len(sizes)):
        if wanted <= 0:
            break
        if (counts[group] <= spare).all():
            held[group] = True
            spare, wanted = spare - counts[group], wanted - sizes[group]
    return held


def balanced_folds(groups: Indices, targets: NDArray[np.uint8], count: int, seed: int) -> Indices:
    """Deal whole groups into at most `count` folds, spreading each class as evenly as it goes."""
    from sklearn.model_selection import StratifiedGroupKFold  # It takes a second to import.

    numbers = np.unique(groups, return_inverse=True)[1]
    # The splitter takes a step for each group, so a great many are first joined at random.
    blocks = (np.random.default_rng(seed).permutation(numbers.max() + 1) % _MOST_GROUPS)[numbers]
    count = min(count, blocks.max() + 1)
    by_rarity = np.argsort(targets.sum(axis=0), kind="stable")
    rarest_label = targets[:, by_rarity].argmax(axis=1)
    if blocks.max() < count or np.bincount(rarest_label).max() < count:
        return np.asarray(blocks % count)
    folds = np.empty(len(blocks), np.intp)
    with warnings.catch_warnings(action="ignore"):  # Some labels are rarer than the folds are many.
        splits = list(StratifiedGroupKFold(count).split(blocks, rarest_label, blocks))
    for number, (_, held) in enumerate(splits):
        folds[held] = number
    return folds if all(len(held) for _, held in splits) else np.asarray(blocks % count)


def supplied_ids(sequences: pd.Series, cameras: pd.Series) -> pd.Series:
    """The ids as the user's table has them, without what was added to tell them apart."""
    ids = sequences.str.replace(r" \(\d+\)$", "", regex=True)
    pairs = zip(ids, cameras, strict=True)
    return pd.Series([id.removeprefix(f"{camera}#") for id, camera in pairs], ids.index, "str")
