"""The classifier that is fine-tuned: a backbone, dropout and one dense layer."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import keras
import numpy as np
from keras import layers, ops

from trapline.arrays import Floats
from trapline_train.backbones import find_backbone
from trapline_train.recipes.recipe import Recipe, Training

TRUNK = "trunk"


def build_trunk(recipe: Recipe, pretrained: bool = True) -> keras.Model:
    backbone, view = find_backbone(recipe.backbone), recipe.view
    if pretrained:
        return backbone.pretrained(view.height, view.width, recipe.weights)
    return backbone.build(view.height, view.width)


def build_classifier(
    trunk: keras.Model, dropout: float, priors: Floats, multi_label: bool
) -> keras.Model:
    """Put a dense layer on a backbone. It yields logits, and starts out near the priors."""
    trunk.name = TRUNK
    pixels = keras.Input(trunk.input_shape[1:], dtype="uint8", name="pixels")
    dense = layers.Dense(len(priors), dtype="float32", name="logits")
    logits = dense(layers.Dropout(dropout)(trunk(pixels)))
    dense.bias.assign(np.log(priors / (1 - priors) if multi_label else priors))
    return keras.Model(pixels, logits)


def with_probabilities(classifier: keras.Model, multi_label: bool) -> keras.Model:
    activation = layers.Activation("sigmoid" if multi_label else "softmax", dtype="float32")
    return keras.Model(classifier.input, activation(classifier.output))


def loss_function(multi_label: bool) -> Callable[[Any, Any], Any]:
    """The training loss, summed over labels: Keras' mean would shrink the published rates."""

    def loss(targets: Any, logits: Any) -> Any:
        if multi_label:
            return ops.sum(ops.binary_crossentropy(targets, logits, from_logits=True), axis=-1)
        return ops.categorical_crossentropy(targets, logits, from_logits=True)

    return loss


def build_optimizer(training: Training, accumulation: int, loss_scaling: bool) -> keras.Optimizer:
    options = {
        "weight_decay": training.weight_decay or None,
        "gradient_accumulation_steps": accumulation if accumulation > 1 else None,
    }
    if training.optimizer == "sgd":
        optimizer = keras.optimizers.SGD(momentum=training.momentum, **options)
    else:
        optimizer = keras.optimizers.Adam(epsilon=1e-8, **options)
    return keras.optimizers.LossScaleOptimizer(optimizer) if loss_scaling else optimizer


@contextmanager
def computing_in(policy: str) -> Iterator[None]:
    before = keras.config.dtype_policy()
    keras.config.set_dtype_policy(policy)
    try:
        yield
    finally:
        keras.config.set_dtype_policy(before)
