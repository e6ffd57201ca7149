"""Keras' InceptionV3 with torchvision's ImageNet weights."""

from typing import Any

import keras
from keras import layers

from trapline_train.backbones import Backbone
from trapline_train.checkpoints import Tensors, port_layer, scale_to_unit_range, weighted_layers

# The source's modules, in the order in which Keras creates their twins.
_STEM = "1a_3x3 2a_3x3 2b_3x3 3b_1x1 4a_3x3"
_BRANCHES = {
    "5b 5c 5d": "1x1 5x5_1 5x5_2 3x3dbl_1 3x3dbl_2 3x3dbl_3 _pool",
    "6a": "3x3 3x3dbl_1 3x3dbl_2 3x3dbl_3",
    "6b 6c 6d 6e": "1x1 7x7_1 7x7_2 7x7_3 7x7dbl_1 7x7dbl_2 7x7dbl_3 7x7dbl_4 7x7dbl_5 _pool",
    "7a": "3x3_1 3x3_2 7x7x3_1 7x7x3_2 7x7x3_3 7x7x3_4",
    "7b 7c": "1x1 3x3_1 3x3_2a 3x3_2b 3x3dbl_1 3x3dbl_2 3x3dbl_3a 3x3dbl_3b _pool",
}
_MODULES = [f"Conv2d_{name}" for name in _STEM.split()] + [
    f"Mixed_{block}.branch{branch}"
    for blocks, branches in _BRANCHES.items()
    for block in blocks.split()
    for branch in branches.split()
]


def _features(pixels: Any) -> Any:
    stock = keras.applications.InceptionV3(
        include_top=False, weights=None, input_shape=pixels.shape[1:], pooling="avg"
    )
    exact = keras.models.clone_model(
        stock, clone_function=lambda layer: layer, call_function=_count_padding
    )
    return exact(scale_to_unit_range(pixels))


def _count_padding(layer: keras.Layer, *arguments: Any, **options: Any) -> Any:
    """Make average pooling count the padding, as it did when these weights were trained."""
    if isinstance(layer, layers.AveragePooling2D):
        return layers.AveragePooling2D(3, strides=1)(layers.ZeroPadding2D(1)(*arguments))
    return layer(*arguments, **options)


def _port(model: keras.Model, tensors: Tensors) -> None:
    for kind, part in ((layers.Conv2D, "conv"), (layers.BatchNormalization, "bn")):
        found = [layer for layer in weighted_layers(model) if isinstance(layer, kind)]
        found.sort(key=lambda layer: (len(layer.name), layer.name))
        for layer, module in zip(found, _MODULES, strict=True):
            port_layer(layer, tensors, f"{module}.{part}")


BACKBONES = {"inceptionv3": Backbone(_features, "timm/inception_v3.tv_in1k", _port)}
