"""Which of the finder's boxes count as an animal each."""

import numpy as np

from trapline.arrays import Flags, Floats

# A further box must be this sure, and overlap no surer one by more than this share.
_SURE, _MOST_SHARED = 0.5, 0.3


def distinct_animals(found: Floats) -> Flags:
    """Mark the boxes of `pack_boxes` that count. A large animal often gets one for its head too."""
    counts = ~np.isnan(found[..., 0])
    boxes = found[crowded := counts[:, 1]].astype(np.float32)
    starts, ends, areas = boxes[..., :2], boxes[..., :2] + boxes[..., 2:4], boxes[..., 2:4].prod(-1)
    own = counts[crowded]
    for at in range(1, boxes.shape[1]):
        sides = np.minimum(ends[:, :at], ends[:, [at]]) - np.maximum(
            starts[:, :at], starts[:, [at]]
        )
        is_same = sides.clip(0).prod(-1) > _MOST_SHARED * np.minimum(areas[:, :at], areas[:, [at]])
        own[:, at] &= (boxes[:, at, 4] >= _SURE) & ~(is_same & own[:, :at]).any(axis=1)
    counts[crowded] = own
    return np.asarray(counts)
