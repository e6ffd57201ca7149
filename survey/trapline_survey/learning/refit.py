"""Refitting the head on its own examples and people's decisions, and weighing it with the rest."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.linalg import cho_factor, cho_solve, lapack, solve_triangular

from trapline.arrays import Flags, Floats, Indices
from trapline.models.heads import softmax
from trapline.prediction.context import FADE_SECONDS
from trapline.prediction.pipeline import MARGIN
from trapline_survey.learning.looks import Looks
from trapline_train.heads.calibration import fit_softmax
from trapline_train.heads.space_fitting import spread_over_labels
from trapline_train.recipes.recipe import HeadSettings

MOST_DECISIONS = 2048
_MOST_CALIBRATED, _CHUNK, _NEIGHBOURS = 3000, 4000, 2
# The least chance that the model is taken to have given a label: one that it knows, or a new one.
_FLOOR, _FLOOR_OF_A_NEW_LABEL = 1e-4, 1e-2
# The weights of the terms in `refit`, until there are decisions enough to fit them.
_USUAL_WEIGHTS = np.array([1.0, 0.7, 1.0, 0.0, 0.0, 0.0, 0.0])
_USUAL_IS_WORTH, _LEAST_CONFIRMED = 100, 0.02


class Refitted(NamedTuple):
    """A row for each burst. One that was decided is answered as if it had not been.

    `gains` are how far the decisions moved each label's score, and `familiarity` is the likeness of
    the closest example. `earlier_chances` and `earlier_gains` have a row for each of
    `History.bursts`.
    """

    chances: Floats
    gains: Floats
    familiarity: Floats
    earlier_chances: Floats
    earlier_gains: Floats


class History(NamedTuple):
    """Decided `bursts` to predict again, each from only the first `decision_counts` decisions."""

    bursts: Indices
    decision_counts: Indices


class _Gains(NamedTuple):
    """`earlier` and its mean over all bursts, `earlier_means`, follow `History.bursts`."""

    current: Floats
    familiarity: Floats
    earlier: Floats
    earlier_means: Floats


def refit(
    chances: Floats,
    looks: Looks,
    firsts: pd.DataFrame,
    decided: Indices,
    truth: Flags,
    history: History,
) -> Refitted:
    """Improve the model's `chances` by the `truth` about the `decided` bursts, the oldest first."""
    shares = (truth / truth.sum(axis=1, keepdims=True)).astype(np.float32)
    gains, familiarity, earlier_gains, earlier_means = _gains(looks, decided, shares, history)
    floors = np.where(chances.any(axis=0), _FLOOR, _FLOOR_OF_A_NEW_LABEL).astype(np.float32)
    usual_belief = np.log(np.maximum(chances, floors)).mean(axis=0) * chances.any(axis=0)
    shared_gains = gains.mean(axis=0)
    neighbours = _neighbours(firsts, decided, shares, np.full(len(gains), len(decided)))
    cameras, own = firsts["camera"].factorize()[0], np.zeros_like(gains)
    own[decided], at_cameras = shares, np.zeros((cameras.max() + 1, shares.shape[1]), np.float32)
    np.add.at(at_cameras, cameras[decided], shares)

    def stack_terms(
        rows: Indices | slice,
        row_gains: Floats,
        mean_gains: Floats,
        neighbour_evidence: Floats,
        camera_counts: Floats,
        total_counts: Floats,
    ) -> Floats:
        """Return the terms of each label's logit, along the last axis."""
        anywhere = (total_counts + 1) / (total_counts + 1).sum(axis=1, keepdims=True)
        each = (
            np.log(np.maximum(chances[rows], floors)),
            # A few decisions would raise their labels everywhere, so what all gain stands apart.
            10 * (row_gains - mean_gains),
            neighbour_evidence,
            np.log1p(camera_counts.clip(0) / (3 * anywhere)),
            np.log(anywhere),
            10 * mean_gains,
            usual_belief,  # A model from names alone favours some names whatever it is shown.
        )
        return np.moveaxis(np.stack(np.broadcast_arrays(*each)), 0, -1)

    def terms(rows: Indices | slice) -> Floats:
        """The terms from all decisions but the burst's own."""
        counts = at_cameras[cameras[rows]] - own[rows], at_cameras.sum(axis=0) - own[rows]
        return stack_terms(rows, gains[rows], shared_gains, neighbours[rows], *counts)

    weights = _USUAL_WEIGHTS
    # One who only corrects mistakes shows nothing of how often the model is right.
    if truth[np.arange(len(decided)), chances[decided].argmax(axis=1)].mean() >= _LEAST_CONFIRMED:
        sample = np.random.default_rng(0).permutation(len(decided))[:_MOST_CALIBRATED]
        tried = np.ascontiguousarray(terms(decided[sample]), np.float64)
        every = np.ones(tried.shape[:2], bool)
        fitted = fit_softmax(tried, every, truth[sample], weights, len(weights) - 1)
        # People choose what they check, so a few decisions are trusted less than a fair sample.
        weights = np.average([fitted, weights], axis=0, weights=[len(decided), _USUAL_IS_WORTH])

    def predict_rows(rows: Indices | slice, row_terms: Floats) -> Floats:
        # Two species that are both likely do not compete.
        mass = np.where((chances[rows] > 0.5).sum(axis=1) > 1, chances[rows].sum(axis=1), 1)
        logits = np.einsum("ijk,k->ij", row_terms, weights.astype(np.float32))
        return np.asarray((softmax(logits) * mass[:, None]).clip(MARGIN, 1 - MARGIN))

    improved = np.empty_like(gains)
    for rows in (slice(start, start + _CHUNK) for start in range(0, len(gains), _CHUNK)):
        improved[rows] = predict_rows(rows, terms(rows))
    earlier_terms = stack_terms(
        history.bursts,
        earlier_gains,
        earlier_means,
        _compute_earlier_neighbours(firsts, decided, shares, history),
        _count_earlier_labels(cameras, decided, shares, history),
        _count_earlier_labels(np.zeros_like(cameras), decided, shares, history),
    )
    earlier_chances = predict_rows(history.bursts, earlier_terms)
    return Refitted(improved, gains, familiarity, earlier_chances, earlier_gains)


def _count_earlier_labels(
    groups: Indices, decided: Indices, shares: Floats, history: History
) -> Floats:
    """For each of `history.bursts`, sum the `shares` of the earlier decisions in its group."""
    keys = groups[decided] * len(decided) + np.arange(len(decided))
    order = np.argsort(keys)
    totals = np.cumulative_sum(shares[order], axis=0, include_initial=True)
    first_keys = groups[history.bursts] * len(decided)
    starts, stops = keys[order].searchsorted([first_keys, first_keys + history.decision_counts])
    return np.asarray(totals[stops] - totals[starts])


def _compute_earlier_neighbours(
    firsts: pd.DataFrame, decided: Indices, shares: Floats, history: History
) -> Floats:
    """Return `_neighbours` for `history.bursts`, without the later decisions."""
    indices = pd.Index(decided).get_indexer(history.bursts)
    decision_counts = np.zeros(len(decided), np.intp)
    decision_counts[indices] = history.decision_counts
    table = firsts[["datetime", "time_fault", "camera"]].take(decided)
    return np.asarray(_neighbours(table, np.arange(len(decided)), shares, decision_counts)[indices])


def _gains(looks: Looks, decided: Indices, shares: Floats, history: History) -> _Gains:
    """The scores of the regression with the decisions, less those without; and the familiarity."""
    examples, chosen = len(looks.example_labels), spread_over_labels(shares > 0, MOST_DECISIONS)
    basis = np.concatenate([np.arange(examples), examples + decided[chosen]])
    own = np.eye(shares.shape[1], dtype=np.float32)[looks.example_labels]
    targets, gram = np.vstack([own, shares[chosen]]), looks.likeness(basis, basis) + 1
    np.fill_diagonal(gram, 2 + HeadSettings.ridge)
    factor = cho_factor(gram.astype(np.float64), lower=True, overwrite_a=True, check_finite=False)
    change, before = cho_solve(factor, targets), np.zeros_like(targets)
    if examples:  # The first rows of a Cholesky factor are the factor of the first rows.
        before[:examples] = cho_solve((factor[0][:examples, :examples], True), own)
    # Leaving one burst out of a ridge regression has a closed form.
    inverse = lapack.dpotri(factor[0][examples:, examples:], lower=True)[0]
    left_out = shares[chosen] - change[examples:] / inverse.diagonal()[:, None]
    left_out -= gram[examples:] @ before
    change = (change - before).astype(np.float32)
    count = len(looks.places) - examples
    gains, familiarity = np.empty((count, shares.shape[1]), "f4"), np.empty(count, "f4")
    mean_likeness = np.zeros(len(basis), "f4")
    for start in range(0, count, _CHUNK):
        like = looks.likeness(slice(examples + start, examples + start + _CHUNK), basis)
        gains[start : start + _CHUNK] = like @ change + change.sum(axis=0)
        familiarity[start : start + _CHUNK] = like.max(axis=1)
        mean_likeness += like.sum(axis=0) / count
    gains[decided[chosen]] = left_out
    # In the factor's coordinates each decision adds one term to a score, whatever follows it.
    kernels = np.vstack([looks.likeness(examples + history.bursts, basis), mean_likeness]) + 1
    coordinates = solve_triangular(
        factor[0], np.hstack([kernels.T, targets]), lower=True, check_finite=False
    )[examples:]
    of_bursts, of_mean, of_targets = np.hsplit(coordinates, [len(kernels) - 1, len(kernels)])
    is_earlier = chosen < history.decision_counts[:, None]
    earlier = (of_bursts.T * is_earlier) @ of_targets
    return _Gains(gains, familiarity, earlier, is_earlier @ (of_mean * of_targets))


def _neighbours(
    firsts: pd.DataFrame, decided: Indices, shares: Floats, decision_counts: Indices
) -> Floats:
    """The labels of the decided bursts around each at its camera, fading with time.

    Each burst sees only the first `decision_counts` of `decided`.
    """
    times = firsts["datetime"].where(firsts["time_fault"].eq(""))
    seconds = (times - times.min()).dt.total_seconds().to_numpy()
    clock = seconds + 1e11 * firsts["camera"].factorize()[0]  # No two cameras are close on it.
    order = np.argsort(clock[decided])
    after = np.searchsorted(clock[decided[order]], clock)
    evidence, total = np.zeros((len(clock), shares.shape[1]), "f4"), np.ones(len(clock), "f4")
    for step in range(-_NEIGHBOURS, _NEIGHBOURS + 1):
        other = order[(after + step).clip(0, len(order) - 1)]
        counts = (after + step >= 0) & (after + step < len(order))
        counts &= (decided[other] != np.arange(len(clock))) & (other < decision_counts)
        weights = np.nan_to_num(np.exp(-abs(clock[decided[other]] - clock) / FADE_SECONDS)) * counts
        near = np.flatnonzero(weights > 0.01)
        evidence[near] += weights[near, None] * shares[other[near]]
        total[near] += weights[near]
    evidence *= 3 / total[:, None]
    return evidence
