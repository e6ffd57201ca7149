"""The layers that Keras lacks. Importing this module lets safe mode load networks that use them."""

from typing import Any

import keras
from keras import ops


@keras.saving.register_keras_serializable("trapline")
class StandardisedConv2D(keras.layers.Conv2D):
    """A convolution whose filters are scaled to zero mean and unit variance, as in BiT."""

    def convolution_op(self, inputs: Any, kernel: Any) -> Any:
        mean, variance = ops.moments(ops.cast(kernel, "float32"), axes=[0, 1, 2], keepdims=True)
        standard = (ops.cast(kernel, "float32") - mean) * ops.rsqrt(variance + 1e-8)
        return super().convolution_op(inputs, ops.cast(standard, self.compute_dtype))


@keras.saving.register_keras_serializable("trapline")
class ClassTokenAndPositions(keras.layers.Layer):
    """Put a vision transformer's class token before the patches, and add their positions."""

    def build(self, input_shape: tuple[int, int, int]) -> None:
        _, patches, width = input_shape
        self.offsets = self.add_weight(shape=(1, patches + 1, width), initializer="zeros")

    def call(self, patches: Any) -> Any:
        return ops.pad(patches, [(0, 0), (1, 0), (0, 0)]) + self.offsets


@keras.saving.register_keras_serializable("trapline")
class Positions(keras.layers.Layer):
    """Add their positions to a vision transformer's patches."""

    def build(self, input_shape: tuple[int, int, int]) -> None:
        self.offsets = self.add_weight(shape=(1, *input_shape[1:]), initializer="zeros")

    def call(self, patches: Any) -> Any:
        return patches + self.offsets
