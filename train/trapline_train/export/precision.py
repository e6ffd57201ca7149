"""Choosing int8 for a network only if it scores as float32 does on validation data."""

from pathlib import Path

import numpy as np

from trapline.arrays import Floats
from trapline.models.model import Model
from trapline.prediction.pipeline import predict_frames
from trapline.prediction.work import require_photos
from trapline.system.console import log
from trapline_schema.errors import TraplineError
from trapline_train.datasets.dataset import Dataset
from trapline_train.datasets.splits import sample_sequences
from trapline_train.evaluation.metrics import row_losses
from trapline_train.storage.forms import has_litert_forms, in_precision

TOLERANCE = 0.02
MAX_FRAMES = 2000


def choose_precision(model: Model, validation: Dataset, scratch: Path) -> tuple[Model, str]:
    """The model in the fastest form that passes, laid out under `scratch`, and the reason.

    No part of the model may have learned from `validation`.
    """
    exact = in_precision(model, "float32", scratch / "float32")
    try:
        if not has_litert_forms(exact):
            raise TraplineError("converting for LiteRT needs KERAS_BACKEND=tensorflow.")
        if validation.frames.empty:
            raise TraplineError("there is no validation data.")
        require_photos(validation.frames)
    except TraplineError as error:
        return exact, f"as int8 could not be checked: {error}"
    log.info("Trying the network in int8.")
    rough = in_precision(model, "int8", scratch / "int8")
    sample = sample_sequences(validation, np.ones(len(validation.frames), bool), MAX_FRAMES)
    change, expected = _cost(_predict(exact, sample), _predict(rough, sample), sample)
    reason = (
        f"since on {sample.frames['sequence'].nunique():,} validation sequences, where "
        f"{TOLERANCE:.0%} is allowed, int8 changes the loss by {change:+.1%} "
        f"(expected {expected:+.1%})"
    )
    return rough if max(change, expected) <= TOLERANCE else exact, reason


def _predict(model: Model, sample: Dataset) -> Floats:
    return np.asarray(predict_frames(model, sample.frames, use_gpu=False).sequences, np.float64)


def _cost(exact: Floats, rough: Floats, sample: Dataset) -> tuple[float, float]:
    """The relative change in the loss: as measured, and as expected from the divergence.

    A small sample can flatter int8 by luck. Its divergence from float32 cannot.
    """
    truth, metric = sample.sequence_labels().to_numpy(), sample.leaderboard
    loss = row_losses(truth, exact, metric).mean()
    drift = exact * np.log(exact / rough) + (1 - exact) * np.log((1 - exact) / (1 - rough))
    expected = drift.mean() / row_losses(truth, exact).mean()
    return float(row_losses(truth, rough, metric).mean() / loss - 1), float(expected)
