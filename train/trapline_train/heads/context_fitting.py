"""Finding how far a burst should be swayed by its neighbours and by its camera's other photos."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.optimize import minimize

from trapline.arrays import Flags, Floats
from trapline.prediction.context import Surroundings
from trapline_schema.manifest import Context
from trapline_train.datasets.dataset import Metric
from trapline_train.evaluation.metrics import row_losses

# Each weight's start and bounds.
_NEIGHBOURS = {"neighbours": (1.0, (0.0, 5.0))}
_CAMERA = {"camera": (0.5, (0.0, 1.5)), "own": (0.9, (0.5, 1.2))}
# A context that gains less than this share of the loss is left out.
_LEAST_GAIN = 0.001


def fit_context(
    firsts: pd.DataFrame,
    scenes: Floats,
    probabilities: Floats,
    truth: NDArray[np.uint8],
    priors: Floats,
    unseen: Flags,
    with_neighbours: bool,
    with_cameras: bool,
    metric: Metric | None = None,
) -> tuple[Context, Floats]:
    """The weights that do best on held-out `probabilities`, and those probabilities under them."""
    around = Surroundings(firsts, scenes, probabilities, priors, unseen)

    weights = (_NEIGHBOURS if with_neighbours else {}) | (_CAMERA if with_cameras else {})

    def loss(values: Floats) -> float:
        context = Context(**dict(zip(weights, values.tolist(), strict=True)))
        return float(np.log(row_losses(truth, around.sway(context), metric).mean()))

    context = Context()
    if weights:
        starts, bounds = zip(*weights.values(), strict=True)
        options = {"xatol": 0.02, "fatol": 1e-4}
        best = minimize(loss, starts, method="Nelder-Mead", bounds=bounds, options=options)
        if best.fun < np.log(row_losses(truth, probabilities, metric).mean()) - _LEAST_GAIN:
            context = Context(**dict(zip(weights, best.x.round(2).tolist(), strict=True)))
    return context, around.sway(context)
