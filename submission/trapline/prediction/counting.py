"""The number of animals in each sequence: the most that any one frame shows."""

import numpy as np
import pandas as pd

from trapline.data.frames import sequence_edges
from trapline.data.labels import EMPTY, is_wildlife
from trapline.prediction.pipeline import Predictions
from trapline.system.console import log
from trapline_schema.errors import TraplineError, name_some
from trapline_schema.manifest import Manifest


def require_box_source(frames: pd.DataFrame, manifest: Manifest) -> None:
    """Raise TraplineError if most sequences have neither detections nor a built-in detector."""
    has_record = mark_recorded_sequences(frames)
    if has_record.all() or any(member.finder for member in manifest.members):
        return
    if has_record.mean() <= 0.5:
        raise TraplineError(
            f"The template asks for counts, but {(~has_record).sum():,} of {len(has_record):,} "
            "rows have no detections and the model has no finder. Put MegaDetector's output in "
            "the data directory as detections.json, or train with the default recipe."
        )
    log.warning(
        "Counted as 0 or 1, since they have no detections and the model has no finder: %s.",
        name_some(has_record.index[~has_record]),
    )


def mark_recorded_sequences(frames: pd.DataFrame) -> pd.Series:
    """Whether a detections file has a record for any frame, by sequence id."""
    return frames["boxes"].notna().groupby(frames["sequence"], sort=False).any()


def count_animals(predictions: Predictions) -> pd.Series:
    """Count by sequence id, from supplied detections where a sequence has them.

    Otherwise the classifier decides whether any animal is present, and the built-in detector how
    many. People and vehicles do not count.
    """
    frames, probabilities = predictions.frames, predictions.sequences
    starts = sequence_edges(frames)[:-1]
    supplied = [sum(box.kind == "animal" for box in boxes or ()) for boxes in frames["boxes"]]
    detected = np.zeros(len(frames), int)
    if predictions.found is not None:
        detected = (~np.isnan(predictions.found[:, :, 0])).sum(axis=1)
    # A model without `empty` predicts a species for every sequence, so it proves no presence.
    estimated = np.maximum.reduceat(detected, starts).clip(int(EMPTY in probabilities.columns))
    estimated *= is_wildlife(probabilities.idxmax(axis=1)).to_numpy()
    has_record = mark_recorded_sequences(frames).to_numpy()
    counts = np.where(has_record, np.maximum.reduceat(supplied, starts), estimated)
    return pd.Series(counts, probabilities.index)
