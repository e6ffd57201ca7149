"""Fitting a whole head: the regression, and its calibration on folds that it did not see."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from threadpoolctl import threadpool_limits

from trapline.arrays import Flags, Floats, Indices
from trapline.models.kernel import Calibration, KernelHead, Regression
from trapline.system.hardware import cpu_count
from trapline.system.threads import in_threads
from trapline_train.heads.calibration import (
    Trial,
    fit_first_species,
    fit_novelty,
    fit_second_species,
)
from trapline_train.heads.kernel_fitting import Examples, Kernel, Lessons, lessons_from
from trapline_train.recipes.recipe import HeadSettings

# Species take turns at being one that training lacks: each in one fold or, if few, in several.
_LEFT_OUT_TRIALS, _MAX_THREADS = 20, 8


@dataclass(frozen=True)
class Plan:
    """How to try a head on its own training data. The arrays but `priors` have a row per burst.

    Bursts that are `scored` are held out with their fold. `empty` is that label's column, or -1.
    """

    usable: Flags
    folds: Indices
    scored: Flags
    priors: Floats
    novel_share: float
    empty: int
    allows_pairs: bool


class Fitted(NamedTuple):
    """A head, one for validation that lacks the first fold, and the held-out probabilities."""

    head: KernelHead
    without_first_fold: KernelHead
    out_of_fold: Floats


def fit_head(examples: Examples, plan: Plan, settings: HeadSettings) -> Fitted:
    # BLAS's threads spin while they wait for each other, which is very slow on a busy CPU.
    # The work is shared among threads that do not.
    with threadpool_limits(1, user_api="blas"):
        return _Fitting(examples, plan, settings).run()


class _Fitting:
    def __init__(self, examples: Examples, plan: Plan, settings: HeadSettings) -> None:
        self._targets, self._plan, self._settings = examples.targets, plan, settings
        self._lessons = lessons_from(examples, plan.usable)
        self._kernel = Kernel(examples, self._lessons, settings)
        self._folds = plan.folds[self._lessons.rows]
        self._moments = {
            int(fold): self._kernel.moments(self._lessons.where(self._folds == fold))
            for fold in np.unique(self._folds)
        }
        self._all_moments = np.asarray(sum(self._moments.values()))

    def run(self) -> Fitted:
        plan, threads = self._plan, min(cpu_count(), _MAX_THREADS)
        scored_folds = np.unique(plan.folds[plan.scored]).tolist()
        folds = [
            fold for fold in scored_folds if (plan.folds[self._kernel.landmarks.rows] != fold).any()
        ]
        regressions = dict(zip(folds, in_threads(self._without, folds, threads), strict=True))
        trials = {fold: self._try(regressions[fold], self._held(fold)) for fold in folds}
        turns = self._turns_at_being_new(folds) if self._settings.new_species else []
        novelty, by_name = fit_novelty(list(in_threads(self._try_without, turns, threads)))
        calibration = Calibration(
            first_species=fit_first_species(list(trials.values())),
            second_species=fit_second_species(list(trials.values()), plan.empty),
            can_be_second=(np.arange(len(plan.priors)) != plan.empty) & plan.allows_pairs,
            novelty=novelty,
            by_name=by_name,
            novel_share=np.array(plan.novel_share),
            priors=plan.priors,
        )
        out_of_fold = np.full(self._targets.shape, np.nan, np.float32)
        for fold, trial in trials.items():
            rows, stripped = self._held(fold)
            out_of_fold[rows[~stripped]] = calibration(trial.evidence).probabilities[~stripped]
        whole = self._solve(self._all_moments, plan.usable)
        heads = (
            KernelHead(self._kernel.space, each, calibration)
            for each in (whole, regressions.get(0, whole))
        )
        return Fitted(next(heads), next(heads), out_of_fold)

    def _held(self, fold: int) -> Lessons:
        return self._lessons.where((self._folds == fold) & self._plan.scored[self._lessons.rows])

    def _solve(self, moments: Floats, bursts: Flags) -> Regression:
        counts = self._targets.sum(axis=0, where=bursts[:, None], dtype=np.float64)
        return self._kernel.solve(moments, bursts[self._kernel.landmarks.rows], counts)

    def _without(self, fold: int) -> Regression:
        rest = self._plan.usable & (self._plan.folds != fold)
        return self._solve(self._all_moments - self._moments[fold], rest)

    def _try(self, regression: Regression, held: Lessons, left_out: int | None = None) -> Trial:
        features = self._kernel.features(held)
        evidence = regression.evidence(self._kernel.space.place(features), features)
        return Trial(evidence, self._targets[held.rows] > 0, left_out)

    def _turns_at_being_new(self, folds: list[int]) -> list[tuple[int, int]]:
        """Pairs of a fold and a species to leave out, each species' fullest folds first."""
        plan, turns = self._plan, []
        landmarks = self._kernel.landmarks.rows
        counts = np.array(
            [self._targets[plan.scored & (plan.folds == f)].sum(0) for f in folds], int
        )
        for label in range(self._targets.shape[1] if folds else 0):
            for turn, at in enumerate(np.argsort(-counts[:, label], kind="stable")):
                others = (plan.folds[landmarks] != folds[at]) & (
                    self._targets[landmarks, label] == 0
                )
                if counts[at, label] and label != plan.empty and others.any():
                    turns.append((turn, -counts[at, label], folds[at], label))
        return [(fold, label) for *_, fold, label in sorted(turns)[:_LEFT_OUT_TRIALS]]

    def _try_without(self, turn: tuple[int, int]) -> Trial:
        fold, label = turn
        has_label = self._targets[:, label] > 0
        own = self._lessons.where((self._folds != fold) & has_label[self._lessons.rows])
        moments = self._all_moments - self._moments[fold] - self._kernel.moments(own)
        rest = self._plan.usable & (self._plan.folds != fold) & ~has_label
        return self._try(self._solve(moments, rest), self._held(fold), label)
