"""Choosing the confidence below which a person should check a label."""

import numpy as np
import pandas as pd

from trapline.arrays import Flags, Floats, Indices
from trapline.data.labels import EMPTY
from trapline_schema.manifest import REVIEW_ALL
from trapline_train.evaluation.metrics import HUMAN_ACCURACY, top_is_right

_LOWEST_THRESHOLD = 0.5
# Chance takes a count this many standard deviations above its mean one time in twenty.
_DEVIATIONS = 1.645


def review_thresholds(
    truth: pd.DataFrame, probabilities: Floats, cameras: pd.Series
) -> tuple[float, float]:
    """A threshold for animal calls and one for empty calls, from held-out predictions.

    They are apart because empties are easy and many, and would pay for wrong animals.
    """
    right, confidence = top_is_right(truth.to_numpy(), probabilities), probabilities.max(axis=1)
    called_empty = np.asarray(truth.columns[probabilities.argmax(axis=1)] == EMPTY)
    numbers = cameras.factorize()[0]
    animal, empty = (
        safe_threshold(confidence[calls], right[calls], numbers[calls])
        for calls in (~called_empty, called_empty)
    )
    return animal, empty


def safe_threshold(confidence: Floats, right: Flags, cameras: Indices) -> float:
    """The lowest confidence above which calls can be expected to be as right as people's.

    Mistakes come in runs at one camera, and the next camera may be worse than any that was seen.
    So the mistakes of the worst camera count twice (at least one is added), and those that chance
    may have spared are added. And one more camera is imagined, at which confidence means nothing.
    """
    if not len(confidence):
        return REVIEW_ALL
    order = np.argsort(-confidence, kind="stable")
    ranked, wrong = confidence[order], pd.Series(~right[order])
    passed = np.arange(1, len(order) + 1)
    at_worst_camera = wrong.groupby(cameras[order]).cumsum().cummax().clip(lower=1).to_numpy()
    mistakes = wrong.cumsum().to_numpy()
    allowance = at_worst_camera + _DEVIATIONS * np.sqrt(mistakes)
    measured = (mistakes + allowance) / (passed + allowance)
    count = len(set(cameras))
    with_one_more = (count * measured + wrong.mean()) / (count + 1)
    is_safe = np.maximum(measured, with_one_more) <= 1 - HUMAN_ACCURACY
    is_safe &= np.append(ranked[1:] < ranked[:-1], True)  # A threshold cannot part equal values.
    is_safe &= ranked >= _LOWEST_THRESHOLD
    return float(ranked[is_safe][-1]) if is_safe.any() else REVIEW_ALL
