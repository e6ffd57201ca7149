"""DINOv2 (Oquab et al. 2023). Its features are the class token and the mean of the patches."""

from functools import partial
from typing import Any

import keras
import numpy as np
from keras import layers

from trapline.arrays import Floats
from trapline.layers import ClassTokenAndPositions
from trapline_schema.errors import TraplineError
from trapline_train.backbones import Backbone
from trapline_train.backbones.transformer import attend, resize_positions
from trapline_train.checkpoints import Tensors, port_layer, scale_like_imagenet

_PATCH = 14
# Animals are found better after this many blocks than after all, and sooner.
_FINDER_DEPTH = 9
_PATCHES = "embeddings.patch_embeddings.projection"


def _features(width: int, depth: int, pixels: Any) -> Any:
    if min(height_and_width := pixels.shape[1:3]) < _PATCH:
        raise TraplineError(
            f"DINOv2 needs a height and width of at least {_PATCH}, not {height_and_width}."
        )
    # As in the reference implementation, pixels past the last whole patch are not read.
    x = layers.Conv2D(width, _PATCH, _PATCH, name=_PATCHES)(scale_like_imagenet(pixels))
    x = ClassTokenAndPositions(name="positions")(layers.Reshape((-1, width))(x))
    for block in range(depth):
        name = f"encoder.layer.{block}"
        y = layers.LayerNormalization(epsilon=1e-6, name=f"{name}.norm1")(x)
        roles = ("attention.query", "attention.key", "attention.value", "output.dense")
        x = x + attend(y, *(f"{name}.attention.{role}" for role in roles))
        y = layers.LayerNormalization(epsilon=1e-6, name=f"{name}.norm2")(x)
        y = layers.Dense(4 * width, activation="gelu", name=f"{name}.mlp.fc1")(y)
        x = x + layers.Dense(width, name=f"{name}.mlp.fc2")(y)
    x = layers.LayerNormalization(epsilon=1e-6, name="layernorm")(x)
    return layers.Concatenate()([x[:, 0], keras.ops.mean(x[:, 1:], axis=1)])


def _offsets(tensors: Tensors, rows: int, columns: int) -> Floats:
    positions = tensors["embeddings.position_embeddings"][0]
    first = tensors["embeddings.cls_token"][0] + positions[:1]
    return np.concatenate([first, resize_positions(positions[1:], rows, columns)])[None]


def _port(depth: int, model: keras.Model, tensors: Tensors) -> None:
    for layer in model.layers:
        if layer.name == "positions":
            layer.set_weights([_offsets(tensors, *model.get_layer(_PATCHES).output.shape[1:3])])
        elif layer.weights:
            port_layer(layer, tensors, layer.name)
    # Each branch's learned scale folds into the dense layer before it.
    for block in range(depth):
        for branch, last in enumerate(("attention.output.dense", "mlp.fc2"), 1):
            layer = model.get_layer(f"encoder.layer.{block}.{last}")
            scale = tensors[f"encoder.layer.{block}.layer_scale{branch}.lambda1"]
            layer.set_weights([value * scale for value in layer.get_weights()])


def _patches(model: keras.Model) -> keras.Model:
    tokens = model.get_layer(f"encoder.layer.{_FINDER_DEPTH}.norm1").output
    grid = layers.Reshape(model.get_layer(_PATCHES).output.shape[1:])(tokens[:, 1:])
    return keras.Model(model.input, [tokens[:, 0], grid])


BACKBONES = {
    f"dinov2-{size}": Backbone(
        partial(_features, width, depth),
        f"facebook/dinov2-{size}",
        partial(_port, depth),
        patches=_patches,
    )
    for size, width, depth in (("small", 384, 12), ("base", 768, 12), ("large", 1024, 24))
}
