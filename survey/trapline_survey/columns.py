"""Working on a long column that has few distinct values."""

from collections.abc import Callable
from typing import Any

import pandas as pd


def map_distinct(values: pd.Series, to_text: Callable[[Any], str | None]) -> pd.Series:
    """Apply `to_text` once to each distinct value. Missing values stay missing."""
    codes, distinct = values.factorize()
    texts = pd.array([to_text(each) for each in distinct], "str")
    return pd.Series(texts.take(codes, allow_fill=True), values.index)
