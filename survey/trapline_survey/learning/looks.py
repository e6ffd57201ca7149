"""What each burst looks like, in few enough numbers that a head is refitted in seconds."""

from typing import NamedTuple

import numpy as np

from trapline.arrays import Floats, Indices
from trapline.models.heads import Features
from trapline.models.kernel import KernelHead, likeness
from trapline.models.model import Model
from trapline.prediction.judge import Judge
from trapline_train.heads.space_fitting import fit_space
from trapline_train.recipes.recipe import HeadSettings

WIDTH = 256
_SAMPLE, _CHUNK = 4000, 4000


class Looks(NamedTuple):
    """Bursts' places in a head's space, along its main directions, with their squared lengths.

    The first rows are the training bursts that the head keeps, one for each of `example_labels`.
    The survey's bursts follow.
    """

    places: Floats
    lengths: Floats
    example_labels: Indices

    def likeness(self, rows: Indices | slice, others: Indices) -> Floats:
        """As `kernel.likeness`. What the main directions leave out is taken to be unrelated."""
        like = self.places[rows].astype(np.float32) @ self.places[others].astype(np.float32).T
        like -= self.lengths[rows, None] / 2
        like -= self.lengths[others] / 2
        return np.asarray(np.exp(like, out=like))


def describe_looks(model: Model, features: Features) -> Looks:
    count = len(features.hour)
    sample = features.rows(slice(None, None, count // _SAMPLE + 1))
    member, _, _, head = next(voter for voter in Judge(model).voters if voter.head)
    if isinstance(head, KernelHead):
        space, examples = head.space, head.regression.landmarks
        # A head keeps no labels, but it has learned those of its landmarks.
        scores = (likeness(examples, examples) + 1) @ head.regression.coefficients
        labels = scores[:, member.label_order or slice(None)].argmax(axis=1)
    else:
        space = fit_space(sample, HeadSettings())
        examples, labels = space.place(sample.rows(slice(0))), np.zeros(0, np.intp)
    directions = _main_directions(np.vstack([examples, space.place(sample)]))
    places = np.empty((len(examples) + count, directions.shape[1]), np.float16)
    lengths = np.empty(len(places), np.float32)

    def put(start: int, full: Floats) -> None:
        rows = slice(start, start + len(full))
        places[rows], lengths[rows] = full @ directions, np.einsum("ij,ij->i", full, full)

    put(0, examples)
    for start in range(0, count, _CHUNK):
        put(len(examples) + start, space.place(features.rows(slice(start, start + _CHUNK))))
    return Looks(places, lengths, labels)


def _main_directions(sample: Floats) -> Floats:
    """Orthogonal directions that hold most of the sample, by two rounds of power iteration."""
    shape = sample.shape[1], min(WIDTH, *sample.shape)
    directions: Floats = np.random.default_rng(0).standard_normal(shape, np.float32)
    for _ in range(2):
        directions = np.linalg.qr(sample.T @ (sample @ directions)).Q
    return directions
