"""The image half of SigLIP 2 (Tschannen et al. 2025), whose features match captions'."""

from functools import partial
from typing import Any

import keras
import numpy as np
from keras import layers, ops

from trapline.layers import Positions
from trapline_train.backbones import Backbone
from trapline_train.backbones.transformer import (
    HEAD_WIDTH,
    attend,
    require_whole_patches,
    resize_positions,
)
from trapline_train.checkpoints import Tensors, port_layer, scale_to_unit_range

WIDTH, DEPTH, _PATCH = 768, 12, 16
_PATCHES, _PROBE, _VALUES = "embeddings.patch_embedding", "probe", "values"
_norm = partial(layers.LayerNormalization, epsilon=1e-6)


def _feed_forward(x: Any, name: str) -> Any:
    hidden = ops.gelu(layers.Dense(4 * WIDTH, name=f"{name}.mlp.fc1")(x), approximate=True)
    return layers.Dense(WIDTH, name=f"{name}.mlp.fc2")(hidden)


def _features(pixels: Any) -> Any:
    require_whole_patches("SigLIP", pixels, _PATCH)
    x = layers.Conv2D(WIDTH, _PATCH, _PATCH, name=_PATCHES)(scale_to_unit_range(pixels))
    x = Positions(name="positions")(layers.Reshape((-1, WIDTH))(x))
    for block in range(DEPTH):
        name = f"encoder.layers.{block}"
        projections = (f"{name}.self_attn.{role}_proj" for role in ("q", "k", "v", "out"))
        x = x + attend(_norm(name=f"{name}.layer_norm1")(x), *projections)
        x = x + _feed_forward(_norm(name=f"{name}.layer_norm2")(x), name)
    x = _norm(name="post_layernorm")(x)
    # One learned query attends to the patches. It never changes, so it folds into a dense layer.
    weights = layers.Softmax(axis=1)(layers.Dense(WIDTH // HEAD_WIDTH, name=_PROBE)(x))
    values = layers.Reshape((x.shape[1], -1, HEAD_WIDTH))(layers.Dense(WIDTH, name=_VALUES)(x))
    pooled = layers.Flatten()(ops.sum(ops.expand_dims(weights, -1) * values, axis=1))
    pooled = layers.Dense(WIDTH, name="head.attention.out_proj")(pooled)
    return pooled + _feed_forward(_norm(name="head.layernorm")(pooled), "head")


def _port(model: keras.Model, tensors: Tensors) -> None:
    own = {
        name.removeprefix("vision_model."): tensors[name] for name in tensors if "vision" in name
    }
    queries, keys, values = np.split(own["head.attention.in_proj_weight"], 3)
    query_bias, _, value_bias = np.split(own["head.attention.in_proj_bias"], 3)
    query = (queries @ own["head.probe"][0, 0] + query_bias) * HEAD_WIDTH**-0.5
    probe = (query[:, None] * keys).reshape(-1, HEAD_WIDTH, WIDTH).sum(axis=1).T
    grid = model.get_layer(_PATCHES).output.shape[1:3]
    special = {
        "positions": [resize_positions(own["embeddings.position_embedding.weight"], *grid)[None]],
        _PROBE: [probe, np.zeros(probe.shape[1])],
        _VALUES: [values.T, value_bias],
    }
    for layer in model.layers:
        if layer.name in special:
            layer.set_weights(special[layer.name])
        elif layer.weights:
            port_layer(layer, own, layer.name)


BACKBONES = {"siglip": Backbone(_features, "google/siglip2-base-patch16-224", _port)}
