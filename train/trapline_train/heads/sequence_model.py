"""From a data set and its features to a head, and to the weights of each burst's context."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from trapline.arrays import Flags, Floats, Indices
from trapline.data.frames import sequence_edges
from trapline.data.labels import EMPTY
from trapline.models.heads import Features, StorableHead
from trapline.prediction.work import Arrays
from trapline_schema.errors import TraplineError
from trapline_schema.manifest import Context
from trapline_train.datasets.dataset import Dataset
from trapline_train.datasets.splits import (
    balanced_folds,
    coarsest_unit,
    group_numbers,
    random_groups,
)
from trapline_train.heads.context_fitting import fit_context
from trapline_train.heads.head_fitting import Plan, fit_head
from trapline_train.heads.kernel_fitting import Examples
from trapline_train.recipes.recipe import HeadSettings

FOLDS, MAX_SCORED = 5, 10_000
# A label that is declared without examples is expected at least this often, all such together.
_LEAST_NOVEL_SHARE, _MOST_NOVEL_SHARE = 0.03, 0.2


@dataclass(frozen=True)
class SequenceModel:
    """A fitted head and how it did. `out_of_fold` is NaN where a sequence was not held out."""

    head: StorableHead
    validation_head: StorableHead
    context: Context
    folds: Indices
    out_of_fold: Floats
    method: str


def fit_sequence_model(
    dataset: Dataset,
    arrays: Arrays,
    settings: HeadSettings,
    seed: int,
    unlearned: Flags | None = None,
    pictures: Indices | None = None,
    captions: Floats | None = None,
    unrecorded: tuple[Features, Indices] | None = None,
) -> SequenceModel:
    """Fit and calibrate a head on a data set's features.

    A fine-tuned network is too sure of what it learned from, so only its `unlearned` frames are
    used to calibrate. `pictures` has a number for each frame, which is equal for copies.
    `captions` and `unrecorded` are as in `Examples`.
    """
    edges = sequence_edges(dataset.frames)
    firsts, targets = dataset.frames.iloc[edges[:-1]], dataset.sequence_labels().to_numpy()
    unit = coarsest_unit(firsts, FOLDS)
    if unlearned is None:
        folds = balanced_folds(group_numbers(firsts, unit), targets, FOLDS, seed)
        if pictures is not None:  # Copies of one picture go into one fold.
            of_frames = (
                pd.Series(np.repeat(folds, np.diff(edges))).groupby(pictures).transform("min")
            )
            folds = np.minimum.reduceat(of_frames.to_numpy(), edges[:-1])
        method = f"folds of whole {unit}s"
    else:
        folds, method = np.where(unlearned[edges[:-1]], 0, -1), "the network's validation data"
    features = Features.from_arrays(arrays)
    usable = features.is_usable() & targets.any(axis=1)
    if targets[usable].any(axis=0).sum() < 2:
        raise TraplineError(f"{dataset.source} needs usable photos of at least two labels.")
    if captions is None or not settings.names:
        captions = np.zeros((len(dataset.labels), 0), np.float32)
    plan = Plan(
        usable,
        folds,
        _whole_days(firsts, usable & (folds >= 0)),
        dataset.priors(),
        _novel_share(firsts, targets) if settings.new_species else 1e-9,
        dataset.labels.index(EMPTY) if EMPTY in dataset.labels else -1,
        dataset.multi_label and bool((targets.sum(axis=1) > 1).any()),
    )
    head, validation_head, out_of_fold = fit_head(
        Examples(features, targets, captions, *unrecorded or ()), plan, settings
    )
    scored, context = ~np.isnan(out_of_fold[:, 0]), Context()
    if scored.any():
        context, out_of_fold[scored] = fit_context(
            firsts[scored],
            arrays["scenes"][scored],
            out_of_fold[scored],
            targets[scored],
            plan.priors,
            ~targets.any(axis=0),
            settings.neighbours,
            # What a camera's other photos are worth shows only at cameras that were held out.
            settings.same_camera and unit == "location",
            dataset.leaderboard,
        )
    return SequenceModel(head, validation_head, context, folds, out_of_fold, method)


def _camera_days(firsts: pd.DataFrame) -> Indices:
    """Number each sequence's camera and day. An undated one is a day of its own."""
    days = firsts["time"].dt.floor("D")
    numbers = firsts.groupby([firsts["location"], days], dropna=False).ngroup().to_numpy()
    own = numbers.max() + 1 + np.arange(len(numbers))
    return np.asarray(np.where(days.isna(), own, numbers))


def _whole_days(firsts: pd.DataFrame, among: Flags) -> Flags:
    """Choose the sequences to calibrate on. Random ones would be without their neighbours."""
    days = _camera_days(firsts)
    sizes = np.bincount(days, among).astype(np.intp)
    return np.asarray(among & random_groups(sizes > 0, sizes, MAX_SCORED)[days])


def _novel_share(firsts: pd.DataFrame, targets: NDArray[np.uint8]) -> float:
    """How often a new species turns up, by those seen on one camera-day only (Good-Turing)."""
    days = _camera_days(firsts)
    once = sum(len(np.unique(days[present > 0])) == 1 for present in targets.T)
    share = (once + 1) / (len(np.unique(days)) + 1)
    return float(np.clip(share, _LEAST_NOVEL_SHARE, _MOST_NOVEL_SHARE))
