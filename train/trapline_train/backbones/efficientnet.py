"""Keras' EfficientNets with the Noisy Student weights."""

from functools import partial
from typing import Any

import keras
from keras import layers

from trapline_train.backbones import Backbone
from trapline_train.checkpoints import Tensors, port_layer, scale_like_imagenet, weighted_layers

_ENDS = {"stem_conv": "conv_stem", "stem_bn": "bn1", "top_conv": "conv_head", "top_bn": "bn2"}
_SHARED = {"dwconv": "conv_dw", "se_reduce": "se.conv_reduce", "se_expand": "se.conv_expand"}
_FIRST_STAGE = _SHARED | {"bn": "bn1", "project_conv": "conv_pw", "project_bn": "bn2"}
_LATER_STAGES = _SHARED | {
    "expand_conv": "conv_pw",
    "expand_bn": "bn1",
    "bn": "bn2",
    "project_conv": "conv_pwl",
    "project_bn": "bn3",
}


def _features(size: str, pixels: Any) -> Any:
    stock = getattr(keras.applications, f"EfficientNet{size.upper()}")(
        include_top=False, weights=None, input_shape=pixels.shape[1:], pooling="avg"
    )
    # Keras' built-in input scaling suits its own weights, so start after it.
    trunk = keras.Model(stock.get_layer("stem_conv_pad").input, stock.output)
    return trunk(scale_like_imagenet(pixels))


def _module(layer_name: str) -> str:
    if layer_name in _ENDS:
        return _ENDS[layer_name]
    block, part = layer_name.removeprefix("block").split("_", 1)
    stage, repeat = int(block[0]) - 1, ord(block[1]) - ord("a")
    return f"blocks.{stage}.{repeat}.{(_LATER_STAGES if stage else _FIRST_STAGE)[part]}"


def _port(model: keras.Model, tensors: Tensors) -> None:
    for layer in weighted_layers(model):
        port_layer(layer, tensors, _module(layer.name))


def _patches(model: keras.Model) -> keras.Model:
    """The last stage knows what an animal is, and the one at twice its resolution where."""
    scaling, trunk = model.layers[-2:]
    stages = [trunk.get_layer(name).output for name in ("block5c_add", "block7a_project_bn")]
    fine, coarse = keras.Model(trunk.get_layer("stem_conv_pad").input, stages)(scaling.output)
    normal = [layers.LayerNormalization(center=False, scale=False)(x) for x in (fine, coarse)]
    grid = layers.Concatenate()([normal[0], layers.UpSampling2D()(normal[1])])
    return keras.Model(model.input, [layers.GlobalAveragePooling2D()(coarse), grid])


BACKBONES = {
    f"efficientnet-{size}": Backbone(
        partial(_features, size),
        f"timm/tf_efficientnet_{size}.ns_jft_in1k",
        _port,
        patches=_patches,
    )
    for size in ("b0", "b1", "b3")
}
