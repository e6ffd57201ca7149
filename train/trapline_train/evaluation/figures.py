"""Probabilities beside the truth: what scoring and the report work from."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from trapline.arrays import Flags, Floats, Indices
from trapline_train.datasets.dataset import Metric
from trapline_train.evaluation.metrics import (
    acceptance,
    cell_losses,
    has_one_label_each,
    score,
    top_is_right,
)
from trapline_train.storage.run_folder import History


@dataclass(frozen=True)
class Evaluation:
    """Predictions beside the truth, with all that a report shows of them.

    `truth` has a row per sequence. `frames`, where known, has those sequences' photos.
    """

    title: str
    truth: pd.DataFrame
    probabilities: Floats
    priors: Floats | None = None
    frames: pd.DataFrame | None = None
    history: History | None = None
    caveat: str = ""
    # iWildCam's answers: a row per image, with a 1 for the label given and no probabilities.
    labels_only: bool = False
    # Where rows are images, the number of each one's sequence, if that is known.
    sequences: Indices | None = None
    # The finder's boxes, by the index of `frames`.
    found: Floats | None = None
    # The rows whose labels had no examples in training, where that is known.
    unseen: Flags | None = None
    # What the data's competition is scored by, if it has one.
    leaderboard: Metric | None = None


def figures_of(evaluation: Evaluation) -> dict[str, Any]:
    """The scores, and under `priors` what the training priors alone would get.

    `baseline` is the better of those and a flat guess, which is what a model has to beat.
    """
    truth, probabilities = evaluation.truth, evaluation.probabilities
    hard = evaluation.labels_only
    figures: dict[str, Any] = {"count": len(truth), "unit": "images" if hard else "sequences"}
    figures |= score(truth, probabilities, not hard, evaluation.sequences)
    figures["leaderboard"] = evaluation.leaderboard
    if not hard:
        right = top_is_right(truth.to_numpy(), probabilities)
        figures["accepted_share"] = acceptance(probabilities.max(axis=1), right)[0]
    if evaluation.unseen is not None and evaluation.unseen.any() and not evaluation.unseen.all():
        for name, rows in (("seen", ~evaluation.unseen), ("unseen", evaluation.unseen)):
            part = score(truth[rows], probabilities[rows], not hard)
            kept = {key: part[key] for key in ("accuracy", "agg_log_loss") if key in part}
            figures[f"{name}_species"] = {"count": int(rows.sum()), **kept}
    if evaluation.priors is not None:
        priors = np.broadcast_to(evaluation.priors, truth.shape)
        figures["priors"] = score(truth, priors, not hard, evaluation.sequences)
        baselines = [{"name": "Training priors", **figures["priors"]}, _flat_guess(truth, not hard)]
        loss = evaluation.leaderboard or "agg_log_loss"
        figures["baseline"] = min(baselines, key=lambda x: -x["accuracy"] if hard else x[loss])
    return figures


def _flat_guess(truth: pd.DataFrame, with_loss: bool) -> dict[str, Any]:
    """The scores of saying that every label is as likely as any other."""
    count, present = truth.shape[1], float(truth.to_numpy().mean())
    figures: dict[str, Any] = {"name": "A flat guess", "accuracy": present}
    if with_loss:
        if_present, if_absent = cell_losses(np.array([1, 0]), np.full(2, 1 / count))
        loss = float(present * if_present + (1 - present) * if_absent)
        figures |= {"agg_log_loss": loss, "log_loss_per_sequence": loss * count}
        if has_one_label_each(truth.to_numpy()):
            figures["log_loss"] = float(np.log(count))
    return figures
