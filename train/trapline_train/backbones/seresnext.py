"""SE-ResNeXt-50 32x4d (Hu et al. 2018), laid out as timm's checkpoint is."""

from typing import Any

from keras import layers

from trapline_train.backbones import Backbone
from trapline_train.checkpoints import port_by_name, scale_like_imagenet


def _conv_norm(
    x: Any, names: tuple[str, str], filters: int, size: int = 1, stride: int = 1, groups: int = 1
) -> Any:
    if size > 1:
        x = layers.ZeroPadding2D(size // 2)(x)
    x = layers.Conv2D(filters, size, stride, groups=groups, use_bias=False, name=names[0])(x)
    return layers.BatchNormalization(epsilon=1e-5, name=names[1])(x)


def _block(x: Any, name: str, width: int, stride: int) -> Any:
    shortcut, out = x, 2 * width
    if x.shape[-1] != out:
        names = (f"{name}.downsample.0", f"{name}.downsample.1")
        shortcut = _conv_norm(x, names, out, stride=stride)
    x = layers.ReLU()(_conv_norm(x, (f"{name}.conv1", f"{name}.bn1"), width))
    x = layers.ReLU()(_conv_norm(x, (f"{name}.conv2", f"{name}.bn2"), width, 3, stride, 32))
    x = _conv_norm(x, (f"{name}.conv3", f"{name}.bn3"), out)
    gate = layers.GlobalAveragePooling2D(keepdims=True)(x)
    gate = layers.Conv2D(out // 16, 1, activation="relu", name=f"{name}.se.fc1")(gate)
    gate = layers.Conv2D(out, 1, activation="sigmoid", name=f"{name}.se.fc2")(gate)
    return layers.ReLU()(x * gate + shortcut)


def _features(pixels: Any) -> Any:
    x = layers.ReLU()(_conv_norm(scale_like_imagenet(pixels), ("conv1", "bn1"), 64, 7, 2))
    x = layers.MaxPooling2D(3, 2)(layers.ZeroPadding2D(1)(x))
    for stage, blocks in enumerate((3, 4, 6, 3)):
        for block in range(blocks):
            stride = 2 if stage and not block else 1
            x = _block(x, f"layer{stage + 1}.{block}", 128 << stage, stride)
    return layers.GlobalAveragePooling2D()(x)


BACKBONES = {"seresnext50": Backbone(_features, "timm/seresnext50_32x4d.racm_in1k", port_by_name)}
