"""From probabilities to one label per photo: the empty rule, the vote, and the review flag."""

import numpy as np
import pandas as pd

from trapline.arrays import Flags, Floats, Indices
from trapline.data.frames import sequence_edges
from trapline.data.labels import EMPTY
from trapline.data.sequences import event_numbers
from trapline.prediction.pipeline import Predictions
from trapline_schema.manifest import REVIEW_ALL, Manifest

UNPROVEN_ACCURACY = "the model's accuracy on such calls is unproven"
LOW_CONFIDENCE = "low confidence"
NAME_ONLY = "known only by its name"
EMPTY_WITH_BOX = "called empty despite a box"
OUT_OF_DISTRIBUTION = "unlike any species in training"


def decide(predictions: Predictions, manifest: Manifest) -> pd.DataFrame:
    """Give each frame a `label`, a `confidence`, `needs_review` and a `reason` for that."""
    frames, labels = predictions.frames, predictions.sequences.columns
    chances = predictions.sequences.to_numpy()
    sequence = np.repeat(np.arange(len(chances)), np.diff(sequence_edges(frames)))
    chosen = (chances * ~labels.isin(manifest.unnameable_labels())).argmax(axis=1)[sequence]
    confidence = chances[sequence, chosen]
    boxed = frames["boxes"].map(bool).to_numpy(bool)
    if predictions.found is not None:
        boxed = boxed | (frames["boxes"].isna().to_numpy() & ~np.isnan(predictions.found[:, 0, 0]))
    empty = labels.get_loc(EMPTY) if EMPTY in labels else -1
    if manifest.labels_by != "sequence" and predictions.by_frame is not None:
        # An event of one frame is that frame's own choice.
        alone = manifest.labels_by == "frame"
        events = np.arange(len(frames)) if alone else event_numbers(frames)
        voted, blank = vote(predictions.by_frame, boxed, events, empty)
        chosen = np.where(voted < 0, chosen, voted)
        own = predictions.by_frame[np.arange(len(frames)), chosen]
        confidence = np.where(blank | alone, own, chances[sequence, chosen])
    threshold = np.where(chosen == empty, manifest.review_empty_below, manifest.review_below)
    doubts = {
        **flag_confidence(confidence, threshold),
        NAME_ONLY: labels.isin(manifest.unseen_labels)[chosen],
        EMPTY_WITH_BOX: boxed & (chosen == empty),
        OUT_OF_DISTRIBUTION: predictions.unfamiliar[sequence],
        "no usable photo in its burst": ~predictions.judged[sequence],
        "no detector record": frames["boxes"].isna().to_numpy() & manifest.relies_on_boxes(),
    }
    reasons = join_reasons(*(pd.Series(rows).map({True: why}) for why, rows in doubts.items()))
    return pd.DataFrame(
        {
            "label": labels[chosen],
            "confidence": confidence,
            "needs_review": reasons.ne(""),
            "reason": reasons,
        }
    )


def flag_confidence(confidence: Floats, threshold: Floats) -> dict[str, Flags]:
    """Return a mask for each review reason that follows from `confidence` and `threshold`."""
    return {
        UNPROVEN_ACCURACY: threshold >= REVIEW_ALL,
        LOW_CONFIDENCE: (confidence < threshold) & (threshold < REVIEW_ALL),
    }


def join_reasons(*reasons: pd.Series) -> pd.Series:
    """Each row's reasons as one text, leaving out those that are missing or blank."""
    joined = pd.Series("", reasons[0].index, "str")
    for each in reasons:
        text = each.astype("str").where(each.notna(), "")
        joined += text.mask(text.ne("") & joined.ne(""), "; " + text)
    return joined


def vote(probabilities: Floats, boxed: Flags, events: Indices, empty: int) -> tuple[Indices, Flags]:
    """Each frame's label (-1 where nothing voted), and whether the empty rule gave it.

    A frame is empty when the model says so and it has no box. The others take their event's
    majority, with summed probability breaking a tie.
    """
    usable = ~np.isnan(probabilities[:, 0])
    top = probabilities.argmax(axis=1)
    blank = usable & (top == empty) & ~boxed
    voters = np.flatnonzero(usable & ~blank)
    shape = (events.max() + 1, probabilities.shape[1])
    votes, mass = np.zeros(shape, np.int32), np.zeros(shape, np.float32)
    np.add.at(votes, (events[voters], top[voters]), 1)
    np.add.at(mass, events[voters], probabilities[voters])
    most = votes.max(axis=1, keepdims=True)
    winners = np.where(most[:, 0] > 0, np.where(votes == most, mass, -1).argmax(axis=1), -1)
    return np.where(blank, empty, winners[events]), blank
