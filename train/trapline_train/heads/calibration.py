"""Fitting the few numbers that turn a regression's held-out evidence into honest probabilities."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize

from trapline.arrays import Flags, Floats, Indices
from trapline.models.heads import PRIOR_SHARE, softmax
from trapline.models.kernel import Evidence

# Where each fit starts, and what it is drawn back to when there is little data.
_USUAL_FIRST = np.array([0.7, 0, 0, 0, 0, 0, 0])
_USUAL_SECOND = np.array([-6.0, 1.0])
_SIGNS, _PLAIN_TERMS = 5, 3


class Trial(NamedTuple):
    """What a regression says of bursts that it has not seen. It never saw `left_out`, if any."""

    evidence: Evidence
    truth: Flags
    left_out: int | None = None


def fit_first_species(trials: Sequence[Trial]) -> Floats:
    if not trials:
        return _USUAL_FIRST
    terms = np.concatenate([trial.evidence.terms() for trial in trials])
    truth = np.vstack([trial.truth for trial in trials])
    # With few examples, holding one out makes its label rarer, so rarity would seem a good sign.
    return fit_softmax(terms, _known_by_row(trials), truth, _USUAL_FIRST, _PLAIN_TERMS)


def fit_softmax(
    terms: Floats, known: Flags, truth: Flags, usual: Floats, never_negative: int
) -> Floats:
    """Weigh the terms of a softmax. scikit-learn has no model whose weights all labels share."""
    truth, floor = truth & known, PRIOR_SHARE / truth.shape[1]

    def loss(weights: Floats) -> tuple[float, Floats]:
        chances = softmax(np.where(known, terms @ weights, -np.inf))
        right = (chances * truth).sum(axis=1, keepdims=True)
        slopes = chances * (right - truth) / (right + floor)
        return float(-np.log(right + floor).sum()), np.einsum("ij,ijk->k", slopes, terms)

    return _minimise(loss, usual, never_negative)


def fit_second_species(trials: Sequence[Trial], empty: int) -> Floats:
    """The chance of a further species from its score, in bursts whose first one was right."""
    if not trials:
        return _USUAL_SECOND
    scores, known = np.vstack([trial.evidence.scores for trial in trials]), _known_by_row(trials)
    truth = np.vstack([trial.truth for trial in trials])
    every, top = np.arange(len(scores)), np.where(known, scores, -np.inf).argmax(axis=1)
    others = known & (truth[every, top] & (top != empty))[:, None]
    others[every, top] = False
    terms, present = np.column_stack([np.ones(others.sum()), 10 * scores[others]]), truth[others]

    def loss(weights: Floats) -> tuple[float, Floats]:
        logits = terms @ weights
        slopes = np.exp(-np.logaddexp(0, -logits)) - present
        return float(np.logaddexp(0, np.where(present, -logits, logits)).sum()), slopes @ terms

    return _minimise(loss, _USUAL_SECOND)


def fit_novelty(left_out_trials: Sequence[Trial]) -> tuple[Floats, Floats]:
    """Weights for the log likelihood ratio of a new species: without, and with, its name."""
    signs, is_new, labels = [], [], []
    for evidence, truth, left_out in left_out_trials:
        new = truth[:, left_out] & ~truth[:, evidence.known].any(axis=1)
        kept = new | truth[:, evidence.known].any(axis=1)
        both = np.column_stack([evidence.signs_of_novelty(), evidence.names[:, left_out]])
        signs.append(both[kept])
        is_new.append(new[kept])
        labels.append(truth.argmax(axis=1)[kept])
    if not left_out_trials or len(set(np.concatenate(is_new))) < 2:
        return np.zeros(_SIGNS), np.zeros(_SIGNS + 1)
    every, new, label = np.vstack(signs), np.concatenate(is_new), np.concatenate(labels)
    return _log_ratio(every[:, :-1], new, label), _log_ratio(every, new, label)


def _log_ratio(signs: Floats, new: Flags, labels: Indices) -> Floats:
    """A logistic regression with both kinds weighted alike. The first sign is the constant 1."""
    from sklearn.linear_model import LogisticRegression  # It takes a second to import.

    mean, deviation = signs.mean(axis=0), np.maximum(signs.std(axis=0), 1e-6)
    mean[0], deviation[0] = 0, 1
    # Every label counts alike too, or the commonest would decide what a new species looks like.
    _, group, sizes = np.unique(2 * labels + new, return_inverse=True, return_counts=True)
    weights = 1 / sizes[group]
    weights *= min(new.sum(), (~new).sum()) / np.bincount(new, weights)[new.astype(int)]
    regression = LogisticRegression(alpha=0.5, fit_intercept=False)
    fitted = regression.fit((signs - mean) / deviation, new, weights).coef_[0] / deviation
    fitted[0] -= fitted @ mean
    return np.asarray(fitted)


def _known_by_row(trials: Sequence[Trial]) -> Flags:
    return np.vstack([np.tile(trial.evidence.known, (len(trial.truth), 1)) for trial in trials])


def _minimise(
    loss: Callable[[Floats], tuple[float, Floats]], usual: Floats, never_negative: int = 0
) -> Floats:
    """Fit weights that are drawn toward `usual`; scikit-learn draws them only toward zero.

    The first few weights are `never_negative`.
    """
    bounds = [(0 if at < never_negative else None, None) for at in range(len(usual))]

    def with_pull(weights: Floats) -> tuple[float, Floats]:
        value, slopes = loss(weights)
        return value + 0.25 * float(((weights - usual) ** 2).sum()), slopes + (weights - usual) / 2

    return np.asarray(minimize(with_pull, usual, jac=True, method="L-BFGS-B", bounds=bounds).x)
