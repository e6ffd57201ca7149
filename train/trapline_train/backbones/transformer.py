"""The parts that vision transformers share."""

import math
from typing import Any

import keras
import numpy as np
from keras import layers

from trapline.arrays import Floats
from trapline_schema.errors import TraplineError

HEAD_WIDTH = 64


def require_whole_patches(name: str, pixels: Any, patch: int) -> None:
    if any(side % patch for side in pixels.shape[1:3]):
        raise TraplineError(
            f"{name} needs a height and width that are multiples of {patch}, "
            f"not {pixels.shape[1:3]}. Change names.side, or view.height and view.width."
        )


def attend(x: Any, query: str, key: str, value: str, output: str) -> Any:
    """Self-attention, from four dense layers with these names."""
    tokens, width = x.shape[1:]

    def heads(name: str, order: tuple[int, int, int]) -> Any:
        projected = layers.Dense(width, name=name)(x)
        return layers.Permute(order)(layers.Reshape((tokens, -1, HEAD_WIDTH))(projected))

    scores = keras.ops.matmul(heads(query, (2, 1, 3)), heads(key, (2, 3, 1)))
    weights = layers.Softmax()(scores * HEAD_WIDTH**-0.5)
    mixed = layers.Permute((2, 1, 3))(keras.ops.matmul(weights, heads(value, (2, 1, 3))))
    return layers.Dense(width, name=output)(layers.Reshape((tokens, width))(mixed))


def resize_positions(positions: Floats, rows: int, columns: int) -> Floats:
    """Fit a square grid of position vectors to another size, as the source models do."""
    side = math.isqrt(len(positions))
    grid = positions.reshape(side, side, -1)
    resizes = _bicubic(side, rows), _bicubic(side, columns)
    resized = np.einsum("ri,cj,ijw->rcw", *resizes, grid, optimize=True)
    return np.asarray(resized.reshape(rows * columns, -1))


def _bicubic(before: int, after: int) -> Floats:
    """The matrix of PyTorch's bicubic resize."""
    centres = (np.arange(after)[:, None] + 0.5) * before / after - 0.5
    taps = np.floor(centres).astype(int) + np.arange(-1, 3)
    gap = abs(centres - taps)
    near, far = (1.25 * gap - 2.25) * gap**2 + 1, -0.75 * (((gap - 5) * gap + 8) * gap - 4)
    matrix = np.zeros((after, before))
    cells = (np.arange(after)[:, None], taps.clip(0, before - 1))
    np.add.at(matrix, cells, np.where(gap <= 1, near, far))
    return matrix
