"""Fitting the kernel regression. Its time grows in step with the data, and its memory does not."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import cho_factor, cho_solve

from trapline.arrays import Flags, Floats, Indices
from trapline.models.heads import Features, name_matches
from trapline.models.kernel import Regression, likeness
from trapline.system.hardware import cpu_count
from trapline.system.threads import in_threads
from trapline_schema.errors import TraplineError
from trapline_train.heads.space_fitting import fit_space, spread_over_labels
from trapline_train.recipes.recipe import HeadSettings

_SAMPLE_ROWS, _CHUNK, _MAX_THREADS = 20_000, 1000, 16
# Of the bursts that have motion or a detector's record, this many are also learned without.
_MOST_STRIPPED = 20_000


@dataclass(frozen=True)
class Examples:
    """What a head learns from, a row per burst. `captions` have no width without names.

    `unrecorded` has the features of the bursts at `unrecorded_rows` as the finder alone sees them.
    Where a detector's boxes made the crops, nothing else shows what a photo without them is like.
    """

    features: Features
    targets: NDArray[np.uint8]
    captions: Floats
    unrecorded: Features | None = None
    unrecorded_rows: Indices | None = None


class Lessons(NamedTuple):
    """Rows of the examples. One that is `stripped` is seen as a lone photo with no record."""

    rows: Indices
    stripped: Flags

    def where(self, chosen: Flags | Indices) -> "Lessons":
        return Lessons(self.rows[chosen], self.stripped[chosen])


def lessons_from(examples: Examples, usable: Flags) -> Lessons:
    """Every usable burst, and some again as lone photos, so that the head can judge both kinds."""
    rich = np.flatnonzero(usable & ~examples.features.is_lone())
    if examples.unrecorded_rows is not None:
        rich = np.intersect1d(rich, examples.unrecorded_rows)
    again = np.sort(np.random.default_rng(0).permutation(rich)[:_MOST_STRIPPED])
    rows = np.concatenate([np.flatnonzero(usable), again])
    return Lessons(rows, np.arange(len(rows)) >= usable.sum())


class Kernel:
    """Sums and solves the regression for any part of the lessons, on one set of landmarks."""

    def __init__(self, examples: Examples, lessons: Lessons, settings: HeadSettings) -> None:
        self._examples, self._penalty = examples, settings.ridge
        sample = self.features(
            lessons.where(np.arange(0, len(lessons.rows), len(lessons.rows) // _SAMPLE_ROWS + 1))
        )
        self.space = fit_space(sample, settings)
        named = max(int(sample.captioned.any(axis=1).sum()), 1)
        self._usual_matches = name_matches(sample, examples.captions).sum(axis=0) / named
        self.landmarks = lessons.where(
            spread_over_labels(examples.targets[lessons.rows], settings.landmarks)
        )
        self._places = self.space.place(self.features(self.landmarks))
        self._between = likeness(self._places, self._places).astype(np.float64) + 1

    def features(self, lessons: Lessons) -> Features:
        examples, (rows, stripped) = self._examples, lessons
        features = examples.features.rows(rows)
        if examples.unrecorded and examples.unrecorded_rows is not None:
            others = examples.unrecorded.rows(examples.unrecorded_rows.searchsorted(rows[stripped]))
            for own, other in zip(features, others, strict=True):
                own[stripped] = other
        return features.stripped(stripped)

    def moments(self, lessons: Lessons) -> Floats:
        """Sum [K'K, K'Y] over lessons. Sums add and subtract, so each fold costs only a solve."""
        chunks = np.array_split(np.arange(len(lessons.rows)), len(lessons.rows) // _CHUNK + 1)
        parts: Iterable[Floats] = in_threads(
            lambda chunk: self._moments_of(lessons.where(chunk)),
            chunks,
            min(cpu_count(), _MAX_THREADS),
        )
        total = np.asarray(sum(parts))
        if not np.isfinite(total).all():
            raise TraplineError("The network gives NaN or infinite features, so no head fits them.")
        return total

    def _moments_of(self, lessons: Lessons) -> Floats:
        like = (
            likeness(self.space.place(self.features(lessons)), self._places).astype(np.float64) + 1
        )
        return np.hstack([like.T @ like, like.T @ self._examples.targets[lessons.rows]])

    def solve(self, moments: Floats, landmarks: Flags, counts: Floats) -> Regression:
        """The regression on those `landmarks` that come from the lessons in `moments`."""
        kept, size = np.flatnonzero(landmarks), len(self._places)
        square = np.ix_(kept, kept)
        gram = moments[square] + self._penalty * self._between[square]
        gram[np.diag_indices(len(kept))] += 1e-10 * np.trace(gram) / len(kept) + 1e-6
        factor = cho_factor(gram, overwrite_a=True, check_finite=False)
        coefficients = cho_solve(factor, moments[kept, size:], check_finite=False)
        captions = self._examples.captions
        return Regression(self._places[kept], coefficients, counts, captions, self._usual_matches)
