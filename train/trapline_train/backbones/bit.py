"""Big Transfer's ResNetV2-50 (Kolesnikov et al. 2020), laid out as timm's checkpoint is."""

from typing import Any

from keras import layers

from trapline.layers import StandardisedConv2D
from trapline_train.backbones import Backbone
from trapline_train.checkpoints import port_by_name, scale_to_unit_range


def _conv(x: Any, name: str, filters: int, size: int = 1, stride: int = 1) -> Any:
    if size > 1:
        x = layers.ZeroPadding2D(size // 2)(x)
    return StandardisedConv2D(filters, size, stride, use_bias=False, name=name)(x)


def _norm(x: Any, name: str) -> Any:
    return layers.ReLU()(layers.GroupNormalization(32, epsilon=1e-5, name=name)(x))


def _block(x: Any, name: str, width: int, stride: int) -> Any:
    shortcut, x = x, _norm(x, f"{name}.norm1")
    if x.shape[-1] != 4 * width:
        shortcut = _conv(x, f"{name}.downsample.conv", 4 * width, stride=stride)
    x = _norm(_conv(x, f"{name}.conv1", width), f"{name}.norm2")
    x = _norm(_conv(x, f"{name}.conv2", width, 3, stride), f"{name}.norm3")
    return _conv(x, f"{name}.conv3", 4 * width) + shortcut


def _features(pixels: Any) -> Any:
    x = _conv(scale_to_unit_range(pixels), "stem.conv", 64, 7, 2)
    x = layers.MaxPooling2D(3, 2)(layers.ZeroPadding2D(1)(x))
    for stage, blocks in enumerate((3, 4, 6, 3)):
        for block in range(blocks):
            stride = 2 if stage and not block else 1
            x = _block(x, f"stages.{stage}.blocks.{block}", 64 << stage, stride)
    return layers.GlobalAveragePooling2D()(_norm(x, "norm"))


BACKBONES = {"bit": Backbone(_features, "timm/resnetv2_50x1_bit.goog_in21k_ft_in1k", port_by_name)}
