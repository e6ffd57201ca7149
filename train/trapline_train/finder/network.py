"""The finder's network: a small head that reads the patches of a frozen backbone."""

from collections.abc import Sequence
from typing import Any

import keras
import numpy as np
from keras import layers, ops

from trapline.arrays import Floats
from trapline_schema.errors import TraplineError
from trapline_train.backbones import find_backbone
from trapline_train.recipes.recipe import FinderSettings

_CHANNELS, _DILATIONS, _DROPOUT = 48, (1, 2, 1), 0.1
# A cell's box starts out this wide and high, in fractions of the frame.
_USUAL_SIDE = 0.12


def build_patches(settings: FinderSettings, weights: str | None) -> keras.Model:
    """The part of the backbone that yields a frame's vector, and its grid of patches."""
    backbone = find_backbone(settings.backbone)
    if not backbone.patches:
        raise TraplineError(f"The finder cannot be built on {settings.backbone}.")
    whole = backbone.pretrained(settings.height, settings.width, weights)
    return backbone.patches(whole)


def build_head(shape: Sequence[int]) -> keras.Model:
    """From a grid of patches to a map, whose confidences are still logits."""
    rows, columns, _ = shape
    patches = keras.Input(shape)
    x = layers.SpatialDropout2D(_DROPOUT)(patches)
    x = layers.Dense(_CHANNELS, activation="relu", kernel_initializer=_small(0.3))(x)
    for dilation in _DILATIONS:
        options = {"padding": "same", "dilation_rate": dilation, "kernel_initializer": _small(0.3)}
        x = x + layers.Conv2D(_CHANNELS, 3, activation="relu", **options)(x)
    raw = layers.Dense(5, kernel_initializer=_small(0.1))(x)
    # Each cell's own place is the running sum of a cell's size, so no constant has to be stored.
    ones = ops.ones_like(raw[..., :1])
    own_x, own_y = ops.cumsum(ones, axis=2) - 0.5, ops.cumsum(ones, axis=1) - 0.5
    centre = ops.concatenate(
        [(own_x + 2 * raw[..., 1:2]) / columns, (own_y + 2 * raw[..., 2:3]) / rows], axis=-1
    )
    half = _USUAL_SIDE / 2 * ops.exp(ops.minimum(raw[..., 3:], 3.0))
    cells = ops.concatenate([raw[..., :1] - 4, centre - half, centre + half], axis=-1)
    return keras.Model(patches, cells, name="finder")


def _small(scale: float) -> Any:
    return keras.initializers.VarianceScaling(scale, distribution="uniform")


def build_finder(patches: keras.Model, head_weights: Sequence[Floats]) -> keras.Model:
    """The whole finder. Its outputs are a summary of the frame, and the map."""
    vector, grid = patches.outputs
    head = build_head(grid.shape[1:])
    try:
        head.set_weights([np.asarray(each, np.float32) for each in head_weights])
    except ValueError:
        raise TraplineError("The finder's weights were fitted on another backbone.") from None
    cells = head(grid)
    confidence = ops.sigmoid(cells[..., :1])
    # The patches that the animal is in describe it, with more context than a crop has.
    animal = ops.sum(grid * confidence * confidence, axis=(1, 2))
    summary = ops.concatenate([_unit(animal), 0.5 * _unit(vector)], axis=-1)
    return keras.Model(patches.input, [summary, ops.concatenate([confidence, cells[..., 1:]], -1)])


def _unit(vectors: Any) -> Any:
    return vectors * ops.rsqrt(ops.sum(vectors * vectors, axis=-1, keepdims=True) + 1e-20)
