"""The order in which bursts are best checked."""

import numpy as np
import pandas as pd

from trapline.arrays import Flags, Floats, Indices

# One burst in this many is from the random sample; more are while the estimate needs them.
SAMPLE_INTERVAL, SHORT_SAMPLE_INTERVAL = 10, 3
_OF_LABEL, _OF_CAMERA, _OF_FAMILIARITY = 0.05, 0.05, 0.5


def margins_of(chances: Floats) -> Floats:
    """How far each burst's likeliest label is ahead of the next."""
    if chances.shape[1] < 2:
        return np.ones(len(chances), np.float32)
    second, best = np.partition(chances, -2, axis=1)[:, -2:].T
    return np.asarray(best - second)


def review_queue(
    chances: Floats,
    familiarity: Floats,
    cameras: Indices,
    waiting: Flags,
    done: int,
    pending_sample: Indices,
    needs_sample: bool,
) -> Indices:
    """The `waiting` bursts, the most useful first, after `done` others were checked.

    Close calls and strange looks come first. A burst is put back for each one before it with the
    same label, and again at the same camera, so that rare species get their turn.
    """
    bursts = np.flatnonzero(waiting)
    ease = margins_of(chances)[bursts] + _OF_FAMILIARITY * familiarity[bursts]
    bursts, ease = bursts[np.argsort(ease, kind="stable")], np.sort(ease)
    labels = pd.Series(chances.argmax(axis=1)[bursts])
    ease = ease + _OF_LABEL * np.log1p(labels.groupby(labels).cumcount().to_numpy())
    ease += _OF_CAMERA * np.log1p(labels.groupby([labels, cameras[bursts]]).cumcount().to_numpy())
    useful = bursts[np.argsort(ease, kind="stable")]
    # Each burst has a turn in both orders, and takes the earlier.
    interval = SHORT_SAMPLE_INTERVAL if needs_sample else SAMPLE_INTERVAL
    slots = np.arange(len(bursts) * interval // (interval - 1) + interval)
    turns = np.zeros(len(waiting), np.intp)
    turns[useful] = slots[(done + slots + 1) % interval > 0][: len(bursts)]
    sample_slots = (-done - 1) % interval + interval * np.arange(len(pending_sample))
    turns[pending_sample] = np.minimum(turns[pending_sample], sample_slots)
    return np.asarray(bursts[np.argsort(turns[bursts])])
