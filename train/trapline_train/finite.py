"""Stopping on NaN and infinity, which would otherwise be saved and spoil every prediction."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from trapline_schema.errors import TraplineError


def all_finite(arrays: Iterable[NDArray[Any]]) -> bool:
    return all(np.isfinite(array).all() for array in arrays)


def diverged(symptom: str, mixed_precision: bool) -> TraplineError:
    advice = "with a lower learning rate"
    if mixed_precision:
        advice += ", or with --set training.mixed_precision=false"
    return TraplineError(f"Training diverged: {symptom}. Train again in a new folder {advice}.")
