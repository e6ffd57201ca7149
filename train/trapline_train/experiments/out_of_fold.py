"""Comparing recipes by their cross-validation, and blending them."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from trapline.arrays import Flags, Floats, Indices
from trapline.data.frames import sequence_edges
from trapline.data.labels import label_key
from trapline.io.tables import read_by_id
from trapline_schema.errors import TraplineError
from trapline_schema.tables import SEQUENCE_PROBABILITIES
from trapline_train.datasets.dataset import Dataset
from trapline_train.datasets.splits import coarsest_unit, group_numbers
from trapline_train.evaluation.metrics import row_losses, score
from trapline_train.experiments.cross_validation import PREDICTIONS
from trapline_train.experiments.ranking import Row, best_weights, metric_of, paired, with_ranks

BLEND, _FOLDS = "blend", 5


def compare_cross_validations(
    dataset: Dataset, folders: Sequence[Path]
) -> tuple[list[Row], Floats]:
    """A row for each folder and for their blend, and the blend's weights.

    The weights are fitted on all predictions. The blend's row is fair all the same: each part of
    the data is scored under weights that were fitted without it.
    """
    truth, metric = dataset.sequence_labels(), metric_of(dataset)
    firsts = dataset.frames.iloc[sequence_edges(dataset.frames)[:-1]]
    # Mistakes come in runs at one camera, so the intervals resample whole ones.
    groups = group_numbers(firsts, coarsest_unit(firsts, _FOLDS))
    stack = np.stack([_read_predictions(folder, truth) for folder in folders], axis=-1)

    def fit(rows: Flags) -> Floats:
        own, present = stack[rows], truth.to_numpy()[rows]
        return best_weights(
            lambda weights: row_losses(present, own @ weights, metric), len(folders)
        )

    answers = [(str(folder), stack[..., at]) for at, folder in enumerate(folders)]
    if len(folders) > 1:
        blended = np.zeros(truth.shape)
        for held in (groups % _FOLDS == fold for fold in np.unique(groups % _FOLDS)):
            weights = fit(~held)
            blended[held] = stack[held] @ (weights / weights.sum())
        answers.append((BLEND, blended))
    rows = _rows(answers, truth, dataset, groups)
    return with_ranks(rows, metric), fit(np.ones(len(truth), bool))


def _rows(
    answers: list[tuple[str, Floats]], truth: pd.DataFrame, dataset: Dataset, groups: Indices
) -> list[Row]:
    """Each one's scores, and its difference from the best that is not a blend."""
    losses = [row_losses(truth.to_numpy(), each, dataset.leaderboard) for _, each in answers]
    best = int(np.argmin([each.mean() for each in losses[:-1] or losses]))
    return [
        {"name": name, **score(truth, chances, groups=groups)}
        | (paired(losses[at] - losses[best], answers[best][0], groups) if at != best else {})
        for at, (name, chances) in enumerate(answers)
    ]


def _read_predictions(folder: Path, truth: pd.DataFrame) -> Floats:
    if not (folder / PREDICTIONS).exists():
        raise TraplineError(f"{folder} is unfinished. Repeat its `trapline cv` command.")
    table = read_by_id(folder / PREDICTIONS, SEQUENCE_PROBABILITIES).rename(columns=label_key)
    own = table.reindex(index=truth.index, columns=truth.columns.map(label_key))
    if own.isna().any(axis=None):
        raise TraplineError(f"{folder} is of other data: it lacks some sequences or labels.")
    return np.asarray(own, np.float64)
