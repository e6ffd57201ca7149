"""Combining probabilities across passes and across frames."""

import numpy as np

from trapline.arrays import Floats, Indices
from trapline_schema.manifest import Averaging


def average(
    probabilities: Floats,
    weights: Floats,
    starts: Indices,
    how: Averaging,
    empty: int | None,
) -> Floats:
    """Weighted averages of the runs of rows that begin at `starts`; NaN where a run has no weight.

    Class-aware is arithmetic for animals, which one view may be alone in seeing, and geometric
    for the column `empty`, which one such view should refute.
    """
    share = weights.astype(np.float64)[..., None]
    values = np.where(share > 0, probabilities, 1.0).astype(np.float64)
    geometric = np.full(values.shape[-1], how == "gmean")
    if how == "class-aware" and empty is not None:
        geometric[empty] = True
    values[..., geometric] = np.log(np.maximum(values[..., geometric], 1e-15))
    with np.errstate(invalid="ignore"):
        means: Floats = np.add.reduceat(values * share, starts) / np.add.reduceat(share, starts)
    means[..., geometric] = np.exp(means[..., geometric])
    return means
