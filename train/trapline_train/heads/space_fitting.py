"""Choosing how bursts are placed for comparing, and which of them others are compared with."""

import numpy as np
from numpy.typing import NDArray

from trapline.arrays import Flags, Floats, Indices
from trapline.models.heads import Features, unit
from trapline.models.kernel import Space
from trapline_train.recipes.recipe import HeadSettings


def fit_space(sample: Features, settings: HeadSettings) -> Space:
    has_finder = not np.isnan(sample.found).all()
    whole = settings.finder_summary if has_finder else settings.whole_frame
    # A kind of evidence that training never had would only make later bursts look strange.
    motion = 0 if np.isnan(sample.motion).all() else settings.motion
    detector = 0 if np.isnan(sample.detected).all() else settings.detector
    weights = (whole, motion, settings.time_of_day, detector, settings.finder)

    def centre(vectors: Floats) -> Floats:
        present = unit(vectors[vectors.any(axis=1)].astype(np.float32))
        return np.asarray(present.sum(axis=0) / max(len(present), 1))

    # With no crop anywhere, the whole frame is all there is to go by.
    length = np.hypot(whole, 1) if sample.crops.any() else max(whole, 1e-3)
    centres = centre(sample.crops), centre(sample.whole)
    return Space(np.array(weights), *centres, np.array(length, np.float32))


def spread_over_labels(targets: NDArray[np.uint8] | Flags, most: int) -> Indices:
    """Choose at most so many rows: all of a rare label's, and a like number of each other's."""
    order = np.random.default_rng(0).permutation(len(targets))
    by_rarity = np.argsort(targets.sum(axis=0), kind="stable")
    labels = targets[:, by_rarity].argmax(axis=1)[order]
    turns = np.empty(len(order), np.intp)
    for label in np.unique(labels):
        turns[labels == label] = np.arange((labels == label).sum())
    return np.sort(order[np.argsort(turns, kind="stable")[:most]])
