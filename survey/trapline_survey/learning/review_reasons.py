"""Why an image needs review, once decisions or suggestions have changed its prediction."""

import numpy as np
import pandas as pd

from trapline.arrays import Flags
from trapline.data.labels import EMPTY, UNKNOWN
from trapline.prediction.labelling import (
    EMPTY_WITH_BOX,
    LOW_CONFIDENCE,
    NAME_ONLY,
    OUT_OF_DISTRIBUTION,
    UNPROVEN_ACCURACY,
    flag_confidence,
)
from trapline_schema.manifest import REVIEW_ALL
from trapline_survey.snapshot import Snapshot

RELABELLED = "relabelled by decisions or suggestions"


def update_review_reasons(
    snapshot: Snapshot, predictions: pd.DataFrame, is_updated: Flags, is_recognised: Flags
) -> pd.Series:
    """Return each image's reasons, recomputed from `predictions` where it `is_updated`.

    `predictions` has `label`, `confidence` and `model_label`. `is_recognised` marks the images that
    resemble checked ones of their label.
    """
    stored = snapshot.photos["doubts"]
    if not is_updated.any():
        return stored
    is_empty = predictions["label"].eq(EMPTY).to_numpy()
    is_relabelled = predictions["label"].ne(predictions["model_label"]).to_numpy()
    animal_threshold, empty_threshold = snapshot.review_thresholds or _infer_thresholds(snapshot)
    codes, texts = stored.factorize()
    masks = {
        reason: np.array([reason in text.split("; ") for text in texts])[codes]
        for reason in sorted({reason for text in texts for reason in text.split("; ")} - {""})
    }
    has_box = np.bincount(snapshot.boxes["row"], minlength=len(stored)) > 0
    recomputed = {
        **flag_confidence(
            predictions["confidence"].to_numpy(),
            np.where(is_empty, empty_threshold, animal_threshold),
        ),
        NAME_ONLY: masks.get(NAME_ONLY, False) & ~is_relabelled,
        EMPTY_WITH_BOX: np.where(
            is_relabelled, is_empty & has_box, masks.get(EMPTY_WITH_BOX, False)
        ),
        OUT_OF_DISTRIBUTION: masks.get(OUT_OF_DISTRIBUTION, False) & ~is_recognised,
    }
    unchanged = {reason: mask for reason, mask in masks.items() if reason not in recomputed}
    masks = recomputed | unchanged | {RELABELLED: is_relabelled}
    # Join each distinct combination once; a survey may have a million images.
    codes, combinations = pd.factorize(
        sum(mask.astype(np.intp) << bit for bit, mask in enumerate(masks.values()))
    )
    joined = [
        "; ".join(reason for bit, reason in enumerate(masks) if combination >> bit & 1)
        for combination in combinations
    ]
    return stored.mask(is_updated, pd.Series(pd.array(joined, "str").take(codes)))


def _infer_thresholds(snapshot: Snapshot) -> tuple[float, float]:
    """For a snapshot without thresholds: the lowest confidences that the model did not flag."""
    photos = snapshot.photos
    is_flagged = photos["doubts"].str.contains(f"{LOW_CONFIDENCE}|{UNPROVEN_ACCURACY}")
    passed = photos[~is_flagged & ~photos["by_detector"] & photos["label"].ne(UNKNOWN)]
    minimums = passed["confidence"].groupby(passed["label"].eq(EMPTY)).min().dropna()
    return minimums.get(False, REVIEW_ALL), minimums.get(True, REVIEW_ALL)
