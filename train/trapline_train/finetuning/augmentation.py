"""ImageDataGenerator draws each transform; Pillow applies it, several times faster than SciPy."""

import threading
from typing import Any

import numpy as np
from PIL import Image

from trapline.arrays import Pixels
from trapline_train.recipes.recipe import Augmentation

# The generator draws from NumPy's global state.
_DRAWING = threading.Lock()


def image_data_generator(settings: Augmentation) -> Any:
    # The class that tensorflow.keras exports, by the one path that needs no TensorFlow.
    from keras.src.legacy.preprocessing.image import ImageDataGenerator

    return ImageDataGenerator(
        horizontal_flip=settings.flip,
        rotation_range=settings.rotation,
        zoom_range=settings.zoom,
        width_shift_range=settings.shift,
        height_shift_range=settings.shift,
        shear_range=settings.shear,
        fill_mode="nearest",
    )


def augment(generator: Any, pixels: Pixels, seed: int) -> Pixels:
    with _DRAWING:
        transform = generator.get_random_transform(pixels.shape, seed)
    return warp(pixels, transform)


def warp(pixels: Pixels, transform: dict[str, Any]) -> Pixels:
    """What `apply_transform` gives, to within rounding."""
    height, width = pixels.shape[:2]
    turn, shear = np.deg2rad([transform["theta"], transform["shear"]])
    rotation = np.array([[np.cos(turn), -np.sin(turn)], [np.sin(turn), np.cos(turn)]])
    linear = (
        rotation @ [[1, -np.sin(shear)], [0, np.cos(shear)]] * [transform["zx"], transform["zy"]]
    )
    # Keras works in (x, y), yet takes the centre as (height, width).
    centre = np.array([height, width]) / 2 - 0.5
    offset = centre + rotation @ [transform["tx"], transform["ty"]] - linear @ centre
    if offset.any() or (linear != np.eye(2)).any():
        corners = np.array([[0, 0], [width, 0], [0, height], [width, height]]) @ linear.T + offset
        before = np.ceil(-corners.min(axis=0)).clip(0).astype(int) + 1
        after = np.ceil(corners.max(axis=0) - (width, height)).clip(0).astype(int) + 1
        # Pillow cannot fill with the nearest pixel, so the edges are drawn out first.
        padded = np.pad(pixels, [(before[1], after[1]), (before[0], after[0]), (0, 0)], "edge")
        # Pillow's coordinates are those of pixel corners.
        offset += before + 0.5 - linear @ [0.5, 0.5]
        matrix = np.column_stack([linear, offset]).ravel().tolist()
        pixels = np.asarray(
            Image.fromarray(padded).transform(
                (width, height), Image.Transform.AFFINE, matrix, Image.Resampling.BILINEAR
            )
        )
    return pixels[:, ::-1] if transform["flip_horizontal"] else pixels
