"""Training on all folds but one, for each fold in turn."""

from contextlib import nullcontext
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from trapline.arrays import Flags, Floats
from trapline.data.frames import sequence_edges
from trapline.io.tables import read_by_id
from trapline.models.model import Model
from trapline.prediction.labelling import decide
from trapline.prediction.pipeline import Predictions, predict_frames
from trapline.prediction.template import UNSEEN_LABEL_PROBABILITY
from trapline.system.console import log
from trapline_schema.errors import TraplineError, name_some
from trapline_schema.manifest import Manifest
from trapline_schema.tables import FOLDS
from trapline_train.datasets.copies import Pictures
from trapline_train.datasets.dataset import Dataset, Metric
from trapline_train.datasets.splits import (
    Unit,
    balanced_folds,
    coarsest_unit,
    group_numbers,
    is_known,
    supplied_ids,
)
from trapline_train.heads.features import from_saved_features
from trapline_train.runs.request import Request
from trapline_train.runs.training import train
from trapline_train.storage.saved_results import saving_in
from trapline_train.storage.scratch import scratch_folder

# What `cv --out` leaves in its folder.
RECORD, PREDICTIONS = "cv.json", "predictions.csv"


@dataclass(frozen=True)
class CrossValidation:
    """All folds' results. `priors` has, for each sequence, those of the other folds."""

    truth: pd.DataFrame
    probabilities: NDArray[np.float64]
    priors: NDArray[np.float64]
    folds: NDArray[np.str_]
    flagged: Flags
    image_is_right: Flags
    unseen: Flags
    found: Floats | None
    leaderboard: Metric | None


def default_unit(dataset: Dataset, count: int) -> Unit:
    """Choose what folds keep whole: cameras, even if they are too few to fill `count` folds."""
    if is_known(dataset.frames, "location"):
        return "location"
    unit = coarsest_unit(dataset.frames, count)
    log.warning(
        "%s does not name two cameras, so the folds are whole %ss. The result says little about "
        "new cameras.",
        dataset.source,
        unit,
    )
    return unit


def folds_by(dataset: Dataset, unit: Unit, count: int, seed: int) -> NDArray[np.str_]:
    """Each frame's fold. Seasons are a fold each."""
    if not is_known(dataset.frames, unit):
        raise TraplineError(f"{dataset.source} does not have two {unit}s to tell apart.")
    groups = group_numbers(dataset.frames, unit)
    if unit == "season":
        seasons = dataset.frames["season"].groupby(groups).transform("first")
        return np.asarray(seasons.replace("", "unknown"), str)
    return (balanced_folds(groups, dataset.targets, count, seed) + 1).astype(str)


def folds_from(dataset: Dataset, path: Path) -> NDArray[np.str_]:
    sequences = dataset.frames["sequence"]
    listed = read_by_id(path, FOLDS)["fold"]
    folds = sequences.map(listed)
    if folds.hasnans:
        folds = folds.fillna(supplied_ids(sequences, dataset.frames["location"]).map(listed))
    if folds.hasnans:
        raise TraplineError(
            f"{path} has no fold for {name_some(sequences[folds.isna()].unique())}."
        )
    if folds.nunique() < 2:
        raise TraplineError(f"{path} needs at least two folds.")
    return np.asarray(folds, str)


def cross_validate(request: Request, folds: NDArray[np.str_]) -> CrossValidation:
    """Train and predict as any run does. A recipe that fine-tunes leaves them in `request.out`."""
    dataset, pictures = request.dataset, Pictures(request.dataset.frames)
    truth, starts = dataset.sequence_labels(), sequence_edges(dataset.frames)[:-1]
    probabilities, priors = np.zeros((2, *truth.shape))
    flagged, right = np.zeros((2, len(folds)), bool)
    names, unseen = np.unique(folds), np.zeros(len(truth), bool)
    found = None
    for number, name in enumerate(names, 1):
        log.info("Fold %d of %d.", number, len(names))
        held = folds == name
        rest = dataset.subset(pictures.without_copies(~held, held))
        own = replace(request, dataset=rest, out=request.out / f"fold-{number}")
        manifest, predictions = _train_and_predict(own, dataset.subset(held).frames)
        # A label that the fold's model never heard of gets what the zip would give it.
        answers = predictions.sequences.reindex(
            columns=truth.columns, fill_value=UNSEEN_LABEL_PROBABILITY
        )
        probabilities[held[starts]] = answers.to_numpy()
        priors[held[starts]] = rest.priors()
        unseen[held[starts]] = ~truth[held[starts]].loc[:, rest.targets.any(axis=0)].any(axis=1)
        if predictions.found is not None:
            shape = len(folds), *predictions.found.shape[1:]
            found = np.full(shape, np.nan, np.float16) if found is None else found
            found[held] = predictions.found
        decisions = decide(predictions, manifest)
        flagged[held] = decisions["needs_review"]
        right[held] = dataset.targets[held, truth.columns.get_indexer(decisions["label"])]
    flagged = np.logical_or.reduceat(flagged, starts)
    return CrossValidation(
        truth,
        probabilities,
        priors,
        folds[starts],
        flagged,
        right,
        unseen,
        found,
        dataset.leaderboard,
    )


def _train_and_predict(request: Request, frames: pd.DataFrame) -> tuple[Manifest, Predictions]:
    # A frozen network's run takes seconds to make again, and is not worth its room.
    keep = request.recipe.training.epochs > 0
    with nullcontext(request.out) if keep else scratch_folder("trapline-fold-") as run:
        model = Model(run, train(replace(request, out=run)))
        if request.recipe.head:
            gather = from_saved_features(model, request.dataset.source)
        else:
            gather = saving_in(run / "held-out")
        return model.manifest, predict_frames(model, frames, request.machines.runner, gather)
