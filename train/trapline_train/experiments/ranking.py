"""What every comparison has: paired differences, ranks, and the best weights of a blend."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.optimize import minimize

from trapline.arrays import Floats, Indices
from trapline_train.datasets.dataset import Dataset, Metric
from trapline_train.evaluation.metrics import bootstrap_interval

Row = dict[str, Any]


def metric_of(dataset: Dataset) -> Metric:
    return dataset.leaderboard or "agg_log_loss"


def paired(difference: Floats, against: str, groups: Indices | None = None) -> Row:
    interval = bootstrap_interval(difference, groups)
    return {
        "against": against,
        "difference": float(difference.mean()),
        "difference_interval": interval,
    }


def with_ranks(rows: list[Row], metric: Metric) -> list[Row]:
    ranks = np.argsort([row[metric] for row in rows], kind="stable").argsort().tolist()
    return [row | {"rank": rank + 1} for row, rank in zip(rows, ranks, strict=True)]


def best_weights(losses: Callable[[Floats], Floats], count: int) -> Floats:
    """The weights, summing to about 1, under which the mean of the `losses` is least."""

    def objective(weights: Floats) -> float:
        return float(np.log(losses((weights + 1e-9) / (weights + 1e-9).sum()).mean()))

    even = np.full(count, 1 / count)
    best = minimize(objective, even, bounds=[(0, 1)] * count, options={"eps": 1e-3}).x + 1e-9
    return np.asarray((best / best.sum()).round(2))
