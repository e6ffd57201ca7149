"""Estimating the accuracy of the unchecked labels from the random sample."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from trapline.arrays import Flags, Floats
from trapline_survey.learning.sampling import Sample
from trapline_train.evaluation.metrics import HUMAN_ACCURACY

# An interval holds the error counts whose likelihood is within this ratio of the maximum. That
# gives 95% coverage where no error is seen, and more elsewhere. Users test whether they can stop
# after every round, so that test has a stricter ratio.
_INTERVAL_RATIO, _STOPPING_RATIO = 20, 100
MAX_INTERVAL_WIDTH = 0.5
_GRID_SIZE = 2001


class Estimate(NamedTuple):
    """The fraction of unchecked bursts whose label is correct, within `low` to `high`.

    Of the `sample_size` bursts in closed rounds, `unanswered_count` were skipped or marked unsure.
    `pending_count` bursts of the sample are left to check. `is_near_stop` says that `accuracy`
    would allow stopping, if the interval were narrow enough.
    """

    accuracy: float
    low: float
    high: float
    can_stop: bool
    is_near_stop: bool
    sample_size: int
    unanswered_count: int
    pending_count: int

    @property
    def is_informative(self) -> bool:
        return self.high - self.low <= MAX_INTERVAL_WIDTH

    @property
    def needs_sample(self) -> bool:
        """Whether the sample's size is what prevents an estimate, or stopping."""
        return not self.can_stop and (self.is_near_stop or not self.is_informative)

    def in_words(self) -> str:
        sample = f"{self.sample_size:,} bursts drawn at random"
        if self.unanswered_count:
            sample += f", {self.unanswered_count:,} of them skipped or unsure"
        if self.is_informative:
            result = (
                f"About {self.accuracy:.0%} of the unchecked labels are right (95% interval "
                f"{np.floor(100 * self.low):.0f}% to {np.ceil(100 * self.high):.0f}%, "
                f"from {sample})."
            )
        elif self.sample_size:
            result = (
                "No estimate of the unchecked labels' accuracy yet: the sample is too small, or "
                f"older than too much of your checking ({sample})."
            )
        else:
            result = (
                "No estimate of the unchecked labels' accuracy yet: it needs a random sample, "
                "as the bursts that you choose to check are not typical of the rest."
            )
        if self.can_stop:
            return (
                f"{result} You can stop: even at worst, wrong labels are under "
                f"{1 - HUMAN_ACCURACY:.1%} of the bursts that show something."
            )
        goal = "It is too early to stop. To narrow it" if self.is_informative else "To get one"
        return (
            f"{result} {goal}, check the sample's next {self.pending_count:,}, right or wrong: "
            '"Random sample" on the review page, or `random_sample` in images.csv.'
        )


def estimate_accuracy(
    sample: Sample,
    is_unchecked: Flags,
    has_answer: Flags,
    error_masks: Sequence[Flags],
    non_empty_count: int,
) -> Estimate | None:
    """Return None if no burst `is_unchecked`.

    Each of `error_masks` marks the prediction errors among the bursts that `has_answer` marks. The
    interval spans all of them, with the bursts that were skipped or marked unsure counted once as
    correct and once as errors.
    """
    if not (unchecked_count := int(is_unchecked.sum())):
        return None
    drawn = np.concatenate([np.zeros(0, np.intp), *sample.rounds])
    is_unobserved = is_unchecked.copy()
    is_unobserved[drawn] = False
    grid = np.unique(np.linspace(0, is_unobserved.sum(), _GRID_SIZE).round())
    error_counts, ratios = [], []
    for error_mask in error_masks:
        for imputed_error in (False, True):
            is_known_error = np.where(has_answer, error_mask, imputed_error) & ~is_unobserved
            error_counts.append(grid + (is_known_error & is_unchecked).sum())
            ratios.append(_compute_relative_likelihood(sample, is_known_error, grid))
    counts, likelihoods = np.array(error_counts), np.array(ratios)
    accuracies = 1 - counts / unchecked_count
    interval = accuracies[likelihoods >= 1 / _INTERVAL_RATIO]
    # Empty bursts are many and easy, so they are left out of the denominator.
    allowed_count = (1 - HUMAN_ACCURACY) * non_empty_count
    return Estimate(
        accuracy=float(accuracies[likelihoods == 1].mean()),
        low=float(interval.min()),
        high=float(interval.max()),
        can_stop=bool(counts[likelihoods >= 1 / _STOPPING_RATIO].max() <= allowed_count),
        is_near_stop=bool(counts[likelihoods == 1].max() <= allowed_count),
        sample_size=len(drawn),
        unanswered_count=int((~has_answer[drawn]).sum()),
        pending_count=len(sample.pending),
    )


def _compute_relative_likelihood(sample: Sample, is_known_error: Flags, grid: Floats) -> Floats:
    """Return the likelihood of each unobserved error count in `grid`, relative to the maximum.

    A round's population holds those errors, and the known errors that were checked since it was
    drawn. So checking selectively moves errors from one term to the other, and adds no bias.
    """
    if not sample.rounds:
        return np.ones(len(grid))
    from scipy.stats import hypergeom  # SciPy is slow to import.

    def sum_by_population(weights: Flags | None) -> Floats:
        totals = np.bincount(sample.population_counts, weights)
        return np.asarray(totals[::-1].cumsum()[::-1][1:])

    log_likelihood = hypergeom.logpmf(
        [is_known_error[drawn].sum() for drawn in sample.rounds],
        sum_by_population(None),
        sum_by_population(is_known_error) + grid[:, None],
        [len(drawn) for drawn in sample.rounds],
    ).sum(axis=1)
    return np.asarray(np.exp(log_likelihood - log_likelihood.max()))
