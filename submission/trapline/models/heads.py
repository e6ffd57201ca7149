"""What every kind of head takes and gives. A head turns a burst's features into probabilities."""

from collections.abc import Mapping
from typing import Any, NamedTuple, Protocol

import numpy as np

from trapline.arrays import Flags, Floats

DETECTOR_CLASSES = ("animal", "person", "vehicle")
# The share of each probability that stays with the prior, however sure the head is.
PRIOR_SHARE = 0.002
_MOTION_LEVELS, _MOTION_LEVEL_WIDTH = np.arange(-3.0, 3.0), 0.8
# About what SigLIP multiplies a cosine by to get a logit.
_NAME_SCALE = 100


class Features(NamedTuple):
    """What was seen of each burst, a row each.

    `crops` is the weighted sum of the crops' vectors and `whole` one whole frame's or the finder's
    summary of it; they are zeros where there is none. `captioned` is the best crop's vector for
    comparing with captions: zeros where there is nothing to name, and no width without names.

    The others are NaN where unknown: the strongest `motion`, the `hour` of day, the best confidence
    in each of `DETECTOR_CLASSES` that was `detected`, and the finder's in what it `found`.
    """

    crops: Floats
    whole: Floats
    captioned: Floats
    motion: Floats
    hour: Floats
    detected: Floats
    found: Floats

    def arrays(self) -> dict[str, Floats]:
        """The parts by name, for storing: the long vectors are in half precision."""
        vectors = ("crops", "whole", "captioned")
        return self._asdict() | {name: getattr(self, name).astype(np.float16) for name in vectors}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Any]) -> "Features":
        return cls(*(arrays[name] for name in cls._fields))

    def rows(self, which: Any) -> "Features":
        return Features(*(part[which] for part in self))

    def is_usable(self) -> Flags:
        return np.asarray(self.whole.any(axis=1))

    def is_lone(self) -> Flags:
        """Mark the bursts that are one frame, of which no detector has a record."""
        return np.asarray(np.isnan(self.motion) & np.isnan(self.detected).all(axis=1))

    def stripped(self, which: Flags) -> "Features":
        """The same bursts, with some as if they were lone. Only a finder still crops those."""
        uncropped = which & np.isnan(self.found)
        return self._replace(
            crops=np.where(uncropped[:, None], 0, self.crops),
            motion=np.where(which, np.nan, self.motion),
            detected=np.where(which[:, None], np.nan, self.detected),
        )


class Verdicts(NamedTuple):
    """A head's answers, a row per burst. `probabilities` are NaN with no usable frame."""

    probabilities: Floats
    unfamiliar: Flags


class Head(Protocol):
    def __call__(self, features: Features) -> Verdicts: ...


class StorableHead(Head, Protocol):
    def arrays(self) -> dict[str, Any]:
        """All that is needed to store it, with its name in `HEAD_KINDS` under `kind`."""


def unit(vectors: Floats) -> Floats:
    return np.asarray(vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1e-9))


def product(rows: Floats, matrix: Floats) -> Floats:
    """Multiply. A few rows bypass BLAS, whose threads would then spin on the network's cores."""
    return np.asarray(np.einsum("ij,jk->ik", rows, matrix, optimize=len(rows) > 256))


def sigmoid(logits: Floats) -> Floats:
    return np.asarray(0.5 + 0.5 * np.tanh(logits / 2))


def softmax(logits: Floats) -> Floats:
    shares = np.exp(logits - logits.max(axis=-1, keepdims=True))
    return np.asarray(shares / shares.sum(axis=-1, keepdims=True))


def encode_cues(features: Features, motion: float, time_of_day: float, detector: float) -> Floats:
    """Motion, the hour and a detector's confidences as weighted numbers; NaN where unknown."""
    level = np.log(np.maximum(features.motion[:, None], 0.05))
    angle = features.hour[:, None] * np.pi / 12
    cues = (
        motion * np.exp(-0.5 * ((level - _MOTION_LEVELS) / _MOTION_LEVEL_WIDTH) ** 2),
        time_of_day * np.sin(angle),
        time_of_day * np.cos(angle),
        detector * features.detected,
    )
    return np.hstack(cues)


def name_matches(features: Features, captions: Floats) -> Floats:
    """How well each burst's best crop fits each caption, as a logit. Zeros without captions."""
    if not captions.shape[1]:
        return np.zeros((len(features.captioned), len(captions)), np.float32)
    return _NAME_SCALE * product(unit(features.captioned.astype(np.float32)), captions.T)
