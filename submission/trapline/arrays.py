"""Short names for the kinds of NumPy array that all of trapline passes around."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.floating[Any]]
Flags = NDArray[np.bool_]
Indices = NDArray[np.intp]
# RGB, from 0 to 255: one image, or a stack of them.
Pixels = NDArray[np.uint8]
