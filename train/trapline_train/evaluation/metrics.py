"""AggLogLoss and its companions, on a row per sequence and a column per label."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from trapline.arrays import Flags, Floats, Indices
from trapline.data.labels import EMPTY
from trapline_train.datasets.dataset import Metric

CLIP = 1e-15
HUMAN_ACCURACY = 0.966
_RESAMPLES, _MAX_RESAMPLED_BLOCKS = 1000, 2000


def cell_losses(truth: NDArray[np.integer], probabilities: Floats) -> Floats:
    """The log loss of each sequence and label. scikit-learn gives only their mean."""
    chances = np.asarray(probabilities, np.float64).clip(CLIP, 1 - CLIP)
    return -np.log(np.where(truth, chances, 1 - chances))


def row_losses(
    truth: NDArray[np.integer], probabilities: Floats, metric: Metric | None = None
) -> Floats:
    """Each sequence's share of a metric: of the multi-class `log_loss`, or else of AggLogLoss."""
    if metric != "log_loss":
        return np.asarray(cell_losses(truth, probabilities).mean(axis=1))
    chances = np.asarray(probabilities, np.float64).clip(CLIP, 1 - CLIP)
    return np.asarray(-np.log((chances * truth).sum(axis=1) / chances.sum(axis=1)))


def has_one_label_each(truth: NDArray[np.integer]) -> bool:
    return bool((truth.sum(axis=1) == 1).all())


def top_is_right(truth: NDArray[np.integer], probabilities: Floats) -> Flags:
    return np.asarray(truth[np.arange(len(truth)), probabilities.argmax(axis=1)] > 0)


def bootstrap_interval(
    values: Floats | Flags, groups: Indices | None = None
) -> tuple[float, float]:
    """The 95% interval of the mean. For a paired comparison, pass the differences.

    Values that share a number in `groups`, as a sequence's photos do, are resampled together.
    """
    random = np.random.default_rng(0)
    groups = np.arange(len(values)) if groups is None else groups
    # Resampling random blocks of a long table gives the same spread in a fraction of the time.
    block = (random.permutation(groups.max() + 1) % _MAX_RESAMPLED_BLOCKS)[groups]
    sums, sizes = np.bincount(block, values), np.bincount(block)
    picks = random.integers(len(sums), size=(_RESAMPLES, len(sums)))
    low, high = np.quantile(sums[picks].sum(axis=1) / sizes[picks].sum(axis=1), [0.025, 0.975])
    return float(low), float(high)


def macro_f1(truth: NDArray[np.integer], probabilities: Floats) -> float:
    """The mean F1 of labels that occur or are called: the top label, and any above a half."""
    from scipy.sparse import csr_matrix  # These take a second to import.
    from sklearn.metrics import f1_score

    called = probabilities > 0.5
    if truth.shape[1] == 1:  # scikit-learn rejects a sparse matrix with one column.
        return float(f1_score(truth[:, 0] > 0, called[:, 0], average="macro"))
    called[np.arange(len(truth)), probabilities.argmax(axis=1)] = True
    relevant = np.flatnonzero(called.any(axis=0) | truth.any(axis=0))
    # As sparse matrices they are recognised at once, and not by sorting every cell.
    sparse = csr_matrix(truth > 0), csr_matrix(called)
    return float(f1_score(*sparse, labels=relevant, average="macro"))


def score(
    labels: pd.DataFrame,
    probabilities: Floats,
    with_loss: bool = True,
    groups: Indices | None = None,
) -> dict[str, Any]:
    """All scores. `agg_log_loss` is the mean over cells; `log_loss_per_sequence` sums labels."""
    truth = labels.to_numpy()
    right = top_is_right(truth, probabilities)
    scores = {
        "accuracy": float(right.mean()),
        "accuracy_interval": bootstrap_interval(right, groups),
        "macro_f1": macro_f1(truth, probabilities),
    }
    if with_loss:
        losses = cell_losses(truth, probabilities)
        per_sequence = losses.mean(axis=1)
        scores |= {
            "agg_log_loss": float(per_sequence.mean()),
            "agg_log_loss_interval": bootstrap_interval(per_sequence, groups),
            "log_loss_per_sequence": float(per_sequence.mean() * truth.shape[1]),
            "loss_per_class": dict(zip(labels.columns, losses.mean(axis=0).tolist(), strict=True)),
        }
        if has_one_label_each(truth):
            per_row = row_losses(truth, probabilities, "log_loss")
            scores["log_loss"] = float(per_row.mean())
            scores["log_loss_interval"] = bootstrap_interval(per_row, groups)
    if EMPTY in labels:
        empty = labels.columns.get_loc(EMPTY)
        called_empty = probabilities.argmax(axis=1) == empty
        scores["empty_accuracy"] = float(np.mean(called_empty == (truth[:, empty] > 0)))
    return scores


def acceptance(
    confidence: Floats, right: Flags, accuracy: float = HUMAN_ACCURACY
) -> tuple[float, float]:
    """The largest share that can be accepted unseen at `accuracy`, and its lowest confidence."""
    order = np.argsort(-confidence, kind="stable")
    ranked = confidence[order]
    good = np.cumsum(right[order]) >= accuracy * np.arange(1, len(order) + 1)
    good &= np.append(ranked[1:] < ranked[:-1], True)  # A threshold cannot part equal values.
    if not good.any():
        return 0.0, 1.0
    last = np.flatnonzero(good)[-1]
    return float((last + 1) / len(order)), float(ranked[last])
