"""Swaying each sequence by its context: its neighbours in time, and the others at its camera."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from trapline.arrays import Flags, Floats
from trapline.data.time_faults import exact_times
from trapline_schema.manifest import Context

FADE_SECONDS = 300
_SAME_SCENE = 0.7
_REACH = 24
# A camera's mix of labels starts from this many sequences of the priors, and always keeps a share
# of them, so that a species' first visit to a busy camera is not ruled out.
_PRIOR_SEQUENCES, _PRIOR_SHARE = 3, 0.1


@dataclass(frozen=True)
class Surroundings:
    """Some sequences' first frames, scenes and probabilities. `unseen` labels had no examples."""

    firsts: pd.DataFrame
    scenes: Floats | None
    probabilities: Floats
    priors: Floats
    unseen: Flags

    @cached_property
    def _neighbours(self) -> Floats:
        assert self.scenes is not None
        return neighbour_evidence(self.firsts, self.scenes.astype(np.float32), self.probabilities)

    @cached_property
    def _cameras(self) -> Floats:
        return camera_evidence(self.firsts["location"], self.probabilities, self.priors)

    def sway(self, context: Context) -> Floats:
        shift = np.zeros_like(self.probabilities)
        if context.neighbours:
            shift += context.neighbours * self._neighbours
        if context.camera:
            is_placed = self.firsts["location"].ne("").to_numpy()[:, None]
            softer = (context.own - 1) * np.log(self.probabilities)
            shift += is_placed * (context.camera * self._cameras + softer)
        return shifted(self.probabilities, shift, self.unseen)


def camera_evidence(cameras: pd.Series, probabilities: Floats, priors: Floats) -> Floats:
    """How much commoner than usual each label is among a camera's other sequences, as a log."""
    numbers = cameras.factorize()[0]
    others = (
        pd.DataFrame(probabilities).groupby(numbers).transform("sum").to_numpy() - probabilities
    )
    count = np.bincount(numbers)[numbers, None] - 1
    mix = (others.clip(0) + _PRIOR_SEQUENCES * priors) / (count + _PRIOR_SEQUENCES)
    return np.asarray(np.log((1 - _PRIOR_SHARE) * mix / priors + _PRIOR_SHARE), probabilities.dtype)


def neighbour_evidence(firsts: pd.DataFrame, scenes: Floats, probabilities: Floats) -> Floats:
    """The neighbours' probabilities, fading with time.

    Test ids need not name the camera, so two captures also have to show the same scene.
    """
    times = exact_times(firsts)
    seconds = (times - times.min()).dt.total_seconds().to_numpy()
    cameras = firsts["location"].factorize()[0]
    order = np.lexsort((seconds, cameras))
    evidence, total = np.zeros_like(probabilities), np.ones(len(order), probabilities.dtype)
    for step in range(1, min(_REACH + 1, len(order))):
        earlier, later = order[:-step], order[step:]
        gap = seconds[later] - seconds[earlier]
        near = (cameras[earlier] == cameras[later]) & (gap < 6 * FADE_SECONDS)
        earlier, later, gap = earlier[near], later[near], gap[near]
        alike = np.einsum("ij,ij->i", scenes[earlier], scenes[later]) > _SAME_SCENE
        weight = np.exp(-gap / FADE_SECONDS) * alike
        for one, other in ((earlier, later), (later, earlier)):
            evidence[one] += weight[:, None] * probabilities[other]
            total[one] += weight
    return np.asarray(evidence / total[:, None])


def shifted(probabilities: Floats, shift: Floats, unseen: Flags) -> Floats:
    """Add `shift` to the log of the belief in each label that the model has seen.

    The belief that the species is new stays: its neighbours would be mistaken in the same way.
    """
    seen = probabilities * ~unseen
    raised = seen * np.exp(shift)
    raised *= seen.sum(axis=1, keepdims=True) / raised.sum(axis=1, keepdims=True)
    # Two species that are both likely do not compete.
    pair = (probabilities > 0.5).sum(axis=1, keepdims=True) > 1
    return np.where(
        pair | unseen, probabilities, raised.clip(max=seen.max(axis=1, keepdims=True).clip(0.998))
    )
