"""The kernel head: it scores a burst by its likeness to training bursts and to labels' names."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, fields
from typing import Any, NamedTuple

import numpy as np

from trapline.arrays import Flags, Floats
from trapline.models.heads import (
    PRIOR_SHARE,
    Features,
    Verdicts,
    encode_cues,
    name_matches,
    product,
    sigmoid,
    softmax,
    unit,
)

# A burst is unfamiliar when it is this many times likelier of a new species than of a known one.
UNFAMILIAR_RATIO = 10.0
_USUAL_CONFIDENCE, _MOST_ODDS = 0.7, 50.0


class Evidence(NamedTuple):
    """What speaks for each label. The arrays have a row per burst, and `counts` one per label.

    `scores` are the regression's, `nearest` is the likeness of the closest training burst, and
    `clarity` is how much surer than usual the finder was. `counts` are the training examples.
    """

    scores: Floats
    names: Floats
    nearest: Floats
    clarity: Floats
    counts: Floats

    @property
    def known(self) -> Flags:
        return np.asarray(self.counts > 0)

    def terms(self) -> Floats:
        """The terms of each label's logit, along the last axis."""
        commonness = np.broadcast_to(
            np.log1p(self.counts) / np.log1p(self.counts.sum()), self.scores.shape
        )
        plain = [10 * self.scores, commonness, self.names]
        # A name counts for more where examples are few, and all shift when the animal is unclear.
        by_rarity = self.names / (1 + self.counts)
        by_clarity = [term * self.clarity[:, None] for term in plain]
        return np.stack([*plain, by_rarity, *by_clarity], axis=-1)

    def signs_of_novelty(self) -> Floats:
        """What marks a new species: no label's score or name fits, and nothing was like it."""
        best = [each[:, self.known].max(axis=1) for each in (self.scores, self.names)]
        return np.column_stack([np.ones(len(self.nearest)), *best, self.nearest, self.clarity])


@dataclass(frozen=True)
class Calibration:
    """The few numbers that turn evidence into probabilities, fitted on held-out folds.

    `novelty` weighs the signs of a new species. `by_name` weighs them and one unseen label's name,
    for the chance of that very label. `novel_share` is how often any unseen label is expected.
    """

    first_species: Floats
    second_species: Floats
    can_be_second: Flags
    novelty: Floats
    by_name: Floats
    novel_share: Floats
    priors: Floats

    def __call__(self, evidence: Evidence) -> Verdicts:
        known, signs = evidence.known, evidence.signs_of_novelty()
        chances = softmax(np.where(known, evidence.terms() @ self.first_species, -np.inf))
        bias, of_score = self.second_species
        second = sigmoid(bias + 10 * of_score * evidence.scores)
        chances += (1 - chances) * second * (self.can_be_second & known)
        unfamiliar = signs @ self.novelty > np.log(UNFAMILIAR_RATIO)
        if not known.all():
            *of_signs, of_name = self.by_name
            ratios = (signs @ np.array(of_signs))[:, None] + of_name * evidence.names
            odds = np.exp(ratios.clip(max=30)) * ~known * self.novel_share / (~known).sum()
            odds /= np.maximum(odds.sum(axis=1, keepdims=True) / _MOST_ODDS, 1)
            chances = (chances + odds) / (1 + odds.sum(axis=1, keepdims=True))
            if evidence.names.any():  # What is recognised by its name is not unknown.
                unfamiliar &= odds.max(axis=1) < 1
        return Verdicts((1 - PRIOR_SHARE) * chances + PRIOR_SHARE * self.priors, unfamiliar)


@dataclass(frozen=True)
class Space:
    """Places bursts so that like ones are close.

    `weights` are for the whole frame, motion, the time of day, a detector and the finder.
    """

    weights: Floats
    crops_centre: Floats
    whole_centre: Floats
    scale: Floats

    def place(self, features: Features) -> Floats:
        whole, motion, time_of_day, detector, finder = map(float, self.weights)
        # The finder's summary makes up for a loose crop. Beside a detector's, it adds only scenery.
        boxed = np.nan_to_num(features.detected[:, :1]) * ~np.isnan(features.found[:, None])
        if not detector:
            boxed[:] = 0
        parts = (
            _around(features.crops, self.crops_centre),
            whole * (1 - boxed) * _around(features.whole, self.whole_centre),
            np.nan_to_num(encode_cues(features, motion, time_of_day, detector)),
            detector / 2 * np.isnan(features.detected[:, :1]),
            finder * np.nan_to_num(features.found[:, None]),
        )
        return np.asarray(np.hstack(parts) / self.scale, np.float32)


def _around(vectors: Floats, centre: Floats) -> Floats:
    """Directions from the centre. Where there was no vector, there is still none."""
    return np.asarray(
        unit(unit(vectors.astype(np.float32)) - centre) * vectors.any(axis=1, keepdims=True)
    )


def likeness(places: Floats, landmarks: Floats) -> Floats:
    """A Gaussian kernel: 1 for the same place, and toward 0 with distance."""
    lengths = np.einsum("ij,ij->i", places, places), np.einsum("ij,ij->i", landmarks, landmarks)
    return np.asarray(np.exp(product(places, landmarks.T) - (lengths[0][:, None] + lengths[1]) / 2))


def clarity_of(features: Features) -> Floats:
    return np.asarray(np.nan_to_num(features.found - _USUAL_CONFIDENCE))


@dataclass(frozen=True)
class Regression:
    """Kernel ridge regression on `landmarks`, which are training bursts, beside the labels' names.

    `captions` describe the labels, and `usual_matches` are their mean matches in training.
    """

    landmarks: Floats
    coefficients: Floats
    counts: Floats
    captions: Floats
    usual_matches: Floats

    def evidence(self, places: Floats, features: Features) -> Evidence:
        like = likeness(places, self.landmarks)
        is_named = features.captioned.any(axis=1, keepdims=True)
        names = (name_matches(features, self.captions) - self.usual_matches) * is_named
        scores = product(like.astype(np.float64) + 1, self.coefficients)
        return Evidence(scores, names, like.max(axis=1), clarity_of(features), self.counts)


@dataclass(frozen=True)
class KernelHead:
    space: Space
    regression: Regression
    calibration: Calibration

    def __call__(self, features: Features) -> Verdicts:
        verdicts = self.calibration(self.regression.evidence(self.space.place(features), features))
        verdicts.probabilities[~features.is_usable()] = np.nan
        return verdicts

    def arrays(self) -> dict[str, Any]:
        parts = asdict(self).items()
        return {"kind": "kernel"} | {
            f"{p}.{name}": each[name] for p, each in parts for name in each
        }

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Any]) -> "KernelHead":
        def part(name: str, kind: Any) -> Any:
            return kind(*(arrays[f"{name}.{field.name}"] for field in fields(kind)))

        return cls(*(part(field.name, field.type) for field in fields(cls)))
