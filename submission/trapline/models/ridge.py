"""The ridge head, which runs of format version 1 have: a linear regression, then calibration."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any

import numpy as np

from trapline.arrays import Flags, Floats
from trapline.models.heads import (
    PRIOR_SHARE,
    Features,
    Verdicts,
    encode_cues,
    product,
    sigmoid,
    softmax,
    unit,
)

# A burst is unfamiliar when it is this many times likelier of a new species than of a known one.
UNFAMILIAR_RATIO = 3.0
_MOST_NOVEL = 0.9


def encode(features: Features, evidence_weights: Floats) -> tuple[Floats, Floats]:
    """A unit vector of each burst's appearance, and its other cues as numbers for a regression.

    `evidence_weights` are for the whole frame, motion, the time of day and the detector's classes.
    """
    whole, motion, time_of_day, detector = map(float, evidence_weights)
    crops = unit(features.crops.astype(np.float32))
    appearance = unit(crops + whole * features.whole.astype(np.float32))
    return appearance, encode_cues(features, motion, time_of_day, detector)


def centred(appearance: Floats, cues: Floats, centre: Floats) -> Floats:
    """The regression's inputs: an unknown cue counts as the usual one, and the last column is 1."""
    width = appearance.shape[1]
    parts = (unit(appearance - centre[:width]), np.nan_to_num(cues - centre[width:]))
    return np.column_stack([*parts, np.ones(len(cues))])


def first_species(scores: Floats, known: Flags, commonness: Floats, weights: Floats) -> Floats:
    """Each known label's chance of being the first species, by its score and its commonness."""
    of_score, of_commonness = weights
    return softmax(np.where(known, 10 * of_score * scores + of_commonness * commonness, -np.inf))


def signs_of_novelty(scores: Floats, known: Flags, leverage: Floats) -> Floats:
    """What marks a new species: it fits no label well, and training had few examples like it."""
    best = np.where(known, scores, -np.inf).max(axis=1)
    return np.column_stack([np.ones(len(best)), best, np.log(np.maximum(leverage, 1e-9))])


@dataclass(frozen=True)
class Classifier:
    """A ridge regression per label, and the few values that turn its scores into probabilities.

    `known` marks the labels that had examples. `novel_share` is how often a new species turns up.
    """

    evidence_weights: Floats
    centre: Floats
    weights: Floats
    inverse_gram: Floats
    known: Flags
    can_be_second: Flags
    commonness: Floats
    priors: Floats
    novel_share: Floats
    softmax_weights: Floats
    second_species_weights: Floats
    novelty_weights: Floats

    def __call__(self, features: Features) -> Verdicts:
        inputs = centred(*encode(features, self.evidence_weights), self.centre)
        leverage = (product(inputs.astype(np.float32), self.inverse_gram) * inputs).sum(axis=1)
        return self.from_scores(product(inputs, self.weights), leverage, self.known)

    def from_scores(self, scores: Floats, leverage: Floats, known: Flags) -> Verdicts:
        chances = first_species(scores, known, self.commonness, self.softmax_weights)
        bias, of_score = self.second_species_weights
        second = sigmoid(bias + 10 * of_score * scores)
        chances += (1 - chances) * second * (self.can_be_second & known)
        log_ratio = signs_of_novelty(scores, known, leverage) @ self.novelty_weights
        if not known.all():  # A new species may be any label that had no example.
            odds = np.log(self.novel_share / (1 - self.novel_share))
            novel = sigmoid(log_ratio + odds)[:, None].clip(max=_MOST_NOVEL)
            chances = (1 - novel) * chances + novel * ~known / (~known).sum()
        shrunk = (1 - PRIOR_SHARE) * chances + PRIOR_SHARE * self.priors
        return Verdicts(shrunk, log_ratio > np.log(UNFAMILIAR_RATIO))


# Files keep the names of format version 1.
_STORED_NAMES = {field.name: field.name for field in fields(Classifier)} | {
    "evidence_weights": "emphasis",
    "inverse_gram": "spread",
    "can_be_second": "may_join",
    "softmax_weights": "main_values",
    "second_species_weights": "second_values",
    "novelty_weights": "novelty_values",
}


@dataclass(frozen=True)
class RidgeHead:
    """A classifier for bursts, and one for lone frames, which the first would take for empty."""

    lone: Classifier
    burst: Classifier | None

    def __call__(self, features: Features) -> Verdicts:
        chances, unfamiliar = self.lone(features.stripped(np.ones(len(features.hour), bool)))
        if self.burst and (rich := ~features.is_lone()).any():
            chances[rich], unfamiliar[rich] = self.burst(features.rows(rich))
        chances[~features.is_usable()] = np.nan
        return Verdicts(chances, unfamiliar)

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Any]) -> "RidgeHead":
        def classifier(role: str) -> Classifier:
            names = _STORED_NAMES.items()
            return Classifier(**{name: arrays[f"{role}.{stored}"] for name, stored in names})

        return cls(classifier("lone"), classifier("burst") if "burst.weights" in arrays else None)
