"""The head of a model that has seen no labelled photo, and knows its labels by name alone."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, fields
from typing import Any

import numpy as np

from trapline.arrays import Flags, Floats
from trapline.models.heads import Features, Verdicts, name_matches, sigmoid, softmax

# The finder's confidence at which a frame is as likely to be empty as not.
_EMPTY_BELOW = 0.1
# Nothing has calibrated these probabilities, so they are kept modest.
_SHARPNESS, _EVEN_SHARE = 0.7, 0.05


@dataclass(frozen=True)
class NamesOnlyHead:
    """No caption describes an empty scene, so the label that `is_empty` goes by the finder."""

    captions: Floats
    is_empty: Flags

    def __call__(self, features: Features) -> Verdicts:
        matches = name_matches(features, self.captions)
        chances = softmax(np.where(self.is_empty, -np.inf, _SHARPNESS * matches))
        found = np.fmax(features.found, np.nan_to_num(features.detected).max(axis=1))
        something = sigmoid(2 * np.log(np.maximum(found, 1e-6) / _EMPTY_BELOW))[:, None]
        chances = something * chances + (1 - something) * self.is_empty
        chances = (1 - _EVEN_SHARE) * chances + _EVEN_SHARE / len(self.is_empty)
        chances[~features.is_usable()] = np.nan
        return Verdicts(chances, np.zeros(len(chances), bool))

    def arrays(self) -> dict[str, Any]:
        return {"kind": "names only"} | asdict(self)

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Any]) -> "NamesOnlyHead":
        return cls(*(arrays[field.name] for field in fields(cls)))
