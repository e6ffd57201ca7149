"""Fitting the finder's head to boxes that people drew."""

import math
from collections.abc import Sequence
from typing import Any

import keras
import numpy as np
from keras import ops

from trapline.arrays import Floats, Indices
from trapline.imaging.finding import boxes_in_map, overlaps
from trapline_train.finder.network import build_head

_BATCH, _RATE, _DECAY, _WARM_UP = 16, 3e-3, 0.05, 0.15
_EPOCHS, _FEWEST_STEPS = 8, 200


def fit_head(
    grids: Floats, boxes: Sequence[Floats], rows: Indices, start: Sequence[Floats] | None = None
) -> list[Floats]:
    """Fit to the photos at `rows`, afresh or from the weights `start`.

    Each photo has a grid of patches, and the edges of its animals' boxes.
    """
    keras.utils.set_random_seed(0)
    head, random = build_head(grids.shape[1:]), np.random.default_rng(0)
    if start:
        head.set_weights(start)
    steps = max(_EPOCHS * len(rows) // _BATCH, _FEWEST_STEPS)
    warm_up, peak = int(_WARM_UP * steps), _RATE / 3 if start else _RATE
    rates = keras.optimizers.schedules.CosineDecay(
        peak / 25, steps - warm_up, warmup_target=peak, warmup_steps=warm_up
    )
    head.compile(keras.optimizers.AdamW(rates, weight_decay=_DECAY), _loss)
    epochs = [random.permutation(rows) for _ in range(math.ceil(steps * _BATCH / len(rows)))]
    for batch in np.concatenate(epochs)[: steps * _BATCH].reshape(steps, _BATCH):
        patches, drawn = grids[batch].astype(np.float32), [boxes[row] for row in batch]
        if random.random() < 0.5:  # Mirroring the grid is nearly as good as mirroring the photo.
            patches, drawn = patches[:, :, ::-1], [_mirrored(each) for each in drawn]
        head.train_on_batch(patches, np.stack([_target(each, *grids.shape[1:3]) for each in drawn]))
    return [np.asarray(each, np.float16) for each in head.get_weights()]


def best_overlaps(
    weights: Sequence[Floats], grids: Floats, boxes: Sequence[Floats], rows: Indices
) -> Floats:
    """For each photo at `rows`, how well the finder's best box overlaps any that a person drew."""
    head, found = build_head(grids.shape[1:]), []
    head.set_weights(weights)
    for batch in np.array_split(rows, len(rows) // _BATCH + 1):
        maps = np.array(ops.convert_to_numpy(head(grids[batch].astype(np.float32))))
        maps[..., 0] = 1 / (1 + np.exp(-maps[..., 0]))
        for row, cells in zip(batch, maps, strict=True):
            x, y, width, height, *_ = boxes_in_map(cells)[0]
            found.append(overlaps(np.array([x, y, x + width, y + height]), boxes[row]).max())
    return np.array(found)


def _mirrored(edges: Floats) -> Floats:
    left, top, right, bottom = edges.T
    return np.column_stack([1 - right, top, 1 - left, bottom])


def _target(boxes: Floats, rows: int, columns: int) -> Floats:
    """The ideal map: a bell on each animal, with that animal's box in every cell under it."""
    cell = 1 / np.array([columns, rows])
    centres = (np.stack(np.meshgrid(range(columns), range(rows)), axis=-1) + 0.5) * cell
    cells = np.zeros((rows, columns, 5), np.float32)
    for box in boxes:
        widths = np.maximum((box[2:] - box[:2]) / 4, cell / 2)
        bell = np.exp(-0.5 * (((centres - (box[:2] + box[2:]) / 2) / widths) ** 2).sum(axis=-1))
        bell /= bell.max()
        nearer = bell > cells[..., 0]
        cells[nearer, 0], cells[nearer, 1:] = bell[nearer], box
    return cells


def _loss(wanted: Any, cells: Any) -> Any:
    """Each photo counts about alike, whether its animals fill it or are specks."""
    bell = wanted[..., 0]
    missed = ops.binary_crossentropy(bell, cells[..., 0], from_logits=True)
    size = ops.sqrt(ops.maximum(ops.sum(bell, axis=(1, 2)), 1.0))
    say = ops.where(bell > 0.1, bell, 0.0)
    misplaced = ops.sum(say * (1 - _generalised_overlap(wanted[..., 1:], cells[..., 1:])), (1, 2))
    return 0.3 * ops.sum(missed, (1, 2)) / size + 2 * misplaced / (ops.sum(say, (1, 2)) + 1e-6)


def _generalised_overlap(one: Any, other: Any) -> Any:
    """Intersection over union, less the empty share of the box around both (GIoU)."""

    def area(starts: Any, ends: Any) -> Any:
        sides = ops.maximum(ends - starts, 0.0)
        return sides[..., 0] * sides[..., 1]

    (one_start, one_end), (start, end) = ops.split(one, 2, -1), ops.split(other, 2, -1)
    shared = area(ops.maximum(one_start, start), ops.minimum(one_end, end))
    union = area(one_start, one_end) + area(start, end) - shared + 1e-9
    around = area(ops.minimum(one_start, start), ops.maximum(one_end, end)) + 1e-9
    return shared / union - (around - union) / around
