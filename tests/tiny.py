"""Backbones that build in a moment and need no download."""

import keras
from keras import layers

from trapline_train.backbones import Backbone


def _features(pixels):
    x = layers.Rescaling(1 / 127.5, -1.0)(pixels)
    for seed, filters in enumerate((12, 24)):
        start = keras.initializers.HeNormal(seed)
        x = layers.Conv2D(filters, 3, 2, activation="relu", kernel_initializer=start)(x)
    return layers.Concatenate()(
        [layers.GlobalAveragePooling2D()(x), layers.GlobalMaxPooling2D()(x)]
    )


def _patches(model):
    grid = layers.AveragePooling2D(2)(model.layers[3].output)
    return keras.Model(
        model.input, [model.output, layers.LayerNormalization(center=False, scale=False)(grid)]
    )


BACKBONE = Backbone(_features, patches=_patches, initial_weights="random")
