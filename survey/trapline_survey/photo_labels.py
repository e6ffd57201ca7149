"""What the model says of each photo in a survey, and why that may need review."""

import os
from pathlib import Path

import numpy as np
import pandas as pd

from trapline.arrays import Indices
from trapline.data.frames import Box, sequence_edges
from trapline.data.labels import EMPTY, UNKNOWN
from trapline.prediction.judge import never_searched
from trapline.prediction.labelling import LOW_CONFIDENCE, OUT_OF_DISTRIBUTION, decide
from trapline.prediction.pipeline import Predictions
from trapline.prediction.work import is_usable
from trapline_schema.manifest import Manifest
from trapline_survey.files import FILE_COLUMNS
from trapline_survey.people import SURE_ABOVE, without_their_votes
from trapline_survey.snapshot import BOX_COLUMNS
from trapline_survey.tally import distinct_animals

# A rule's answer, such as `unknown`, has no measured probability. This is enough to come first.
SHARE_OF_A_RULE = 0.5


def label_photos(
    predictions: Predictions, manifest: Manifest, people: pd.DataFrame
) -> pd.DataFrame:
    """The model's label, unless the detector's boxes, or the lack of any record, overrule it."""
    frames = predictions.frames
    calls = decide(without_their_votes(predictions, people), manifest)
    unsearched = never_searched(manifest, frames, predictions.statuses)
    is_empty = calls["label"].eq(EMPTY)
    best = predictions.sequences.idxmax(axis=1)
    is_new = best.isin(manifest.unnameable_labels()) | (predictions.unfamiliar & best.ne(EMPTY))
    is_new = np.repeat(is_new.to_numpy(), np.diff(sequence_edges(frames)))
    is_new = is_new & ~is_empty & manifest.says_unknown
    calls.loc[(unsearched & is_empty) | is_new, ["label", "confidence"]] = UNKNOWN, SHARE_OF_A_RULE
    calls.loc[is_new & calls["reason"].eq(""), "reason"] = OUT_OF_DISTRIBUTION
    # A frame that the passer-by has left may rightly be empty.
    is_boxed = frames["boxes"][people.index].map(bool).astype(bool)
    people = people[is_boxed | calls["label"][people.index].ne(EMPTY)]
    calls.loc[people.index, ["label", "confidence"]] = people
    unsure = people["confidence"].lt(SURE_ABOVE)
    calls.loc[people.index, "reason"] = unsure.map({True: LOW_CONFIDENCE, False: ""})
    return calls.assign(by_detector=calls.index.isin(people.index))


def one_row_per_file(predictions: Predictions, calls: pd.DataFrame) -> Indices:
    """A clip has several frames. One in which something was seen or found stands for it."""
    files = predictions.frames["position"].eq(0).cumsum().to_numpy()
    worth = 2 * calls["label"].ne(EMPTY).to_numpy()
    if predictions.found is not None:
        worth = worth + np.nan_to_num(predictions.found[:, 0, 4])
    order = np.lexsort((-worth, files))
    return np.asarray(order[np.diff(files[order], prepend=0) > 0])


def photos_table(
    folder: Path, frames: pd.DataFrame, statuses: np.ndarray, calls: pd.DataFrame
) -> pd.DataFrame:
    """A snapshot's `photos`, from frames that have their files' description."""
    usable, edges = is_usable(statuses), sequence_edges(frames)
    codes, verdicts = pd.factorize(statuses)
    status, _, damage = zip(*(each.partition(": ") for each in verdicts), strict=True)
    usual_paths = (f"{folder}/{name}" for name in frames["id"])
    paths = zip(frames["path"], usual_paths, strict=True)
    columns = {
        "file_name": frames["id"],
        "odd_path": [b"" if path == usual else os.fsencode(path) for path, usual in paths],
        "position": frames["position"],
        "burst": np.repeat(np.arange(len(edges) - 1, dtype=np.int32), np.diff(edges)),
        "camera": frames["location"],
        "datetime": frames["time"],
        "time_fault": frames["time_fault"].astype("str"),
        "status": pd.array(status, "str").take(codes),
        "damage": pd.array(damage, "str").take(codes),
        "label": calls["label"].where(usable).astype("str"),
        "confidence": calls["confidence"].where(usable).astype("float32"),
        "doubts": calls["reason"].where(usable, ""),
        "by_detector": calls["by_detector"],
        "has_record": frames["boxes"].notna(),
    }
    return pd.DataFrame(columns).join(frames.filter([*FILE_COLUMNS, "time_source"]))


def boxes_table(frames: pd.DataFrame, found: np.ndarray | None = None) -> pd.DataFrame:
    """A snapshot's `boxes`: a detector's and, where it has no record, those that were `found`."""
    records = frames["boxes"].dropna().items()
    recorded = [(row, *box, True) for row, boxes in records for box in boxes]
    boxes = pd.DataFrame(recorded, columns=BOX_COLUMNS)
    if found is not None:
        rows, at = np.nonzero(~np.isnan(found[..., 0]) & frames["boxes"].isna().to_numpy()[:, None])
        own = pd.DataFrame(found[rows, at].astype(float).round(3), columns=Box._fields[:5])
        boxes = pd.concat(
            [boxes, own.assign(row=rows, kind="animal", counts=distinct_animals(found)[rows, at])]
        )
    kinds = dict.fromkeys(Box._fields[:5], "float32") | {"kind": "str", "counts": "bool"}
    return boxes.astype(kinds | {"row": "int64"}).sort_values(
        "row", kind="stable", ignore_index=True
    )
