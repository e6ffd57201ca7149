"""PyTorch checkpoints: fetching them, and copying their tensors into Keras layers."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import keras
import numpy as np
from numpy.typing import NDArray
from safetensors import SafetensorError
from safetensors.numpy import load_file

from trapline_schema.errors import TraplineError
from trapline_train.hub import download

Tensors = Mapping[str, NDArray[Any]]


def read_checkpoint(repository: str, revision: str | None, local_file: str | None) -> Tensors:
    path = Path(local_file) if local_file else download(repository, revision=revision)
    try:
        return load_file(path)
    except SafetensorError as error:
        raise TraplineError(f"{path} is not a safetensors file: {error}") from None


def scale_like_imagenet(pixels: Any) -> Any:
    mean, deviation = np.array([0.485, 0.456, 0.406]), np.array([0.229, 0.224, 0.225])
    scale, offset = 1 / (255 * deviation), -mean / deviation
    return keras.layers.Rescaling(scale.tolist(), offset.tolist())(pixels)


def scale_to_unit_range(pixels: Any) -> Any:
    return keras.layers.Rescaling(1 / 127.5, -1.0)(pixels)


def port_layer(layer: keras.Layer, tensors: Tensors, name: str) -> None:
    """Fill a convolution, dense or normalisation layer from the PyTorch module `name`."""
    weight = tensors[f"{name}.weight"]
    if isinstance(layer, keras.layers.DepthwiseConv2D):
        weight = weight.transpose(2, 3, 0, 1)
    elif isinstance(layer, keras.layers.Conv2D):
        weight = weight.transpose(2, 3, 1, 0)
    elif isinstance(layer, keras.layers.Dense):
        weight = weight.reshape(len(weight), -1).T
    others = [f"{name}.{part}" for part in ("bias", "running_mean", "running_var")]
    values = [weight, *(tensors[key] for key in others if key in tensors)]
    if getattr(layer, "scale", True) is False:
        if not (weight == 1).all():
            raise ValueError(f"{name} has a scale, which this network lacks")
        del values[0]
    layer.set_weights(values)


def port_by_name(model: keras.Model, tensors: Tensors) -> None:
    """Fill a network whose layers are named as their PyTorch modules are."""
    for layer in weighted_layers(model):
        port_layer(layer, tensors, layer.name)


def weighted_layers(model: keras.Model) -> Iterator[keras.Layer]:
    for layer in model.layers:
        if isinstance(layer, keras.Model):
            yield from weighted_layers(layer)
        elif layer.weights:
            yield layer
