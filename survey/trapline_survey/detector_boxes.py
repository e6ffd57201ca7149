"""A detector's boxes in a survey: repeated false detections are removed, and videos keep theirs."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from trapline.data.detections import attach_detections
from trapline.data.frames import Box
from trapline.data.sequences import EVENT_GAP_SECONDS
from trapline.imaging.finding import overlaps
from trapline.io.clips import are_clips
from trapline.prediction.pipeline import Predictions
from trapline.system.console import log
from trapline_schema.errors import name_some

# The column that holds a video's boxes during inference, which runs on other frames than theirs.
VIDEO_BOXES = "video_boxes"

# A static object has the same box in many visits, over days. A resting animal has one visit, and
# animals on a busy trail share a box in only a small fraction of the visits.
_MIN_IOU = 0.85
_MIN_VISIT_COUNT = 10
_MIN_VISIT_FRACTION = 0.25
_MIN_DURATION = np.timedelta64(48, "h")
# Close-ups fill the frame alike, and a confident box may be an animal on its nest.
_MAX_AREA = 0.2
_MAX_CONFIDENCE = 0.9
# An animal at a feeder also recurs. Unlike it, an object is framed almost identically each time,
# and is still there in most visits of other subjects, which have a more confident box.
_MIN_MEDIAN_IOU = 0.93
_MIN_SUBJECT_CONFIDENCE = 0.8
_MIN_SHARED_VISIT_COUNT = 3
_MIN_SHARED_VISIT_FRACTION = 0.5
# Candidates are the median boxes of a camera's most visited cells, on a grid over box corners.
_GRID_STEP = 0.04
_MIN_CELL_VISIT_COUNT = 3
_MAX_CANDIDATE_COUNT = 20
_CORNERS = ["left", "top", "right", "bottom"]


def attach_survey_detections(
    frames: pd.DataFrame, path: Path | None, copies: pd.DataFrame | None = None
) -> pd.DataFrame:
    """As `attach_detections`. `frames` has one row for each file."""
    if path is None:
        return frames
    frames = remove_repeated_boxes(attach_detections(frames, path, for_survey=True, copies=copies))
    has_video_boxes = are_clips(frames["id"]) & frames["boxes"].astype(bool)
    if not has_video_boxes.any():
        return frames
    return frames.assign(**{VIDEO_BOXES: frames["boxes"].where(has_video_boxes, None)})


def restore_video_boxes(predictions: Predictions) -> Predictions:
    """Give each frame of a video the boxes of its file, once inference is over."""
    frames = predictions.frames
    if VIDEO_BOXES not in frames:
        return predictions
    boxes = frames["boxes"].where(frames[VIDEO_BOXES].isna(), frames[VIDEO_BOXES])
    return replace(predictions, frames=frames.assign(boxes=boxes))


def remove_repeated_boxes(frames: pd.DataFrame) -> pd.DataFrame:
    """Remove and report the animal boxes of static objects, such as a rock or a stump."""
    table = _collect_small_animal_boxes(frames)
    visit_counts = table.groupby("location")["visit"].transform("nunique")
    cameras = table[visit_counts >= _MIN_VISIT_COUNT].groupby("location")
    marked_tables = [_mark_recurring_boxes(boxes) for _, boxes in cameras]
    if not marked_tables:
        return frames
    marked = pd.concat(marked_tables)
    if len(ambiguous := marked[marked["is_recurring"] & ~marked["is_static"]]):
        log.warning(
            "Kept %d detector boxes that recur in one position, because they may be of an animal "
            "at a feeder or a den. If they are of a rock, check their labels and counts. See %s.",
            len(ambiguous),
            _format_first_files(frames, ambiguous),
        )
    if (static := marked[marked["is_static"]]).empty:
        return frames
    boxes = frames["boxes"].to_numpy(copy=True)
    for row, static_box in zip(static["row"], static["box"], strict=True):
        boxes[row] = tuple(box for box in boxes[row] if box is not static_box)
    log.warning(
        "Ignored %d detector boxes that stay in one position over at least %d visits, as a rock or "
        "a stump does. See %s.",
        len(static),
        _MIN_VISIT_COUNT,
        _format_first_files(frames, static),
    )
    return frames.assign(boxes=pd.Series(boxes, frames.index, object))


def _format_first_files(frames: pd.DataFrame, boxes: pd.DataFrame) -> str:
    return name_some(frames["id"].take(boxes.groupby("location")["row"].min()))


def _collect_small_animal_boxes(frames: pd.DataFrame) -> pd.DataFrame:
    """A row per box of a dated file. `visit` numbers the runs of files without an event gap.

    `subject_visit_count` counts the visits up to that one which have a confident box.
    """
    files = frames[["location", "time", "boxes"]].reset_index(drop=True).dropna()
    files = files.sort_values(["location", "time"])
    gaps = files.groupby("location")["time"].diff().dt.total_seconds()
    files["visit"] = (gaps.isna() | gaps.ge(EVENT_GAP_SECONDS)).cumsum()
    table = (
        files.explode("boxes").dropna().rename(columns={"boxes": "box"}).reset_index(names="row")
    )
    fields = pd.DataFrame(table["box"].tolist(), columns=Box._fields)
    table = table.assign(
        left=fields["x"],
        top=fields["y"],
        right=fields["x"] + fields["width"],
        bottom=fields["y"] + fields["height"],
        confidence=fields["confidence"],
    )
    max_confidence = table.groupby("row")["confidence"].transform("max")
    has_subject = max_confidence.ge(_MIN_SUBJECT_CONFIDENCE)
    table["is_beside_subject"] = has_subject & table["confidence"].lt(max_confidence)
    table["subject_visit_count"] = table["visit"].map(
        has_subject.groupby(table["visit"]).any().cumsum()
    )
    return table[fields["kind"].eq("animal") & (fields["width"] * fields["height"]).le(_MAX_AREA)]


def _mark_recurring_boxes(boxes: pd.DataFrame) -> pd.DataFrame:
    """Add `is_recurring` and the stricter `is_static` to one camera's `boxes`, in time order."""
    corners, confidences = boxes[_CORNERS].to_numpy(), boxes["confidence"].to_numpy()
    visits, times = boxes["visit"].to_numpy(), boxes["time"].to_numpy()
    cells = boxes.groupby(list(np.round(corners / _GRID_STEP).astype(int).T))
    visit_counts = cells["visit"].nunique().nlargest(_MAX_CANDIDATE_COUNT)
    frequent_cells = visit_counts.index[visit_counts >= _MIN_CELL_VISIT_COUNT]
    is_recurring, is_static = np.zeros((2, len(boxes)), bool)
    for candidate in cells[_CORNERS].median().loc[frequent_cells].to_numpy():
        ious = overlaps(candidate, corners)
        matches = np.flatnonzero(ious >= _MIN_IOU)
        if (visit_count := len(np.unique(visits[matches]))) < _MIN_VISIT_COUNT:
            continue
        first, last = matches[[0, -1]]
        if (
            visit_count >= _MIN_VISIT_FRACTION * (visits[last] - visits[first] + 1)
            and times[last] - times[first] >= _MIN_DURATION
            and np.median(confidences[matches]) < _MAX_CONFIDENCE
        ):
            is_recurring[matches] = True
            is_tight = np.median(ious[matches]) >= _MIN_MEDIAN_IOU
            is_static[matches] |= is_tight and _is_present_with_subjects(boxes.iloc[matches])
    is_weak = confidences < _MAX_CONFIDENCE
    return boxes.assign(is_recurring=is_recurring & is_weak, is_static=is_static & is_weak)


def _is_present_with_subjects(boxes: pd.DataFrame) -> bool:
    """Whether the recurring `boxes` accompany most confident subjects in their time span."""
    shared_count = boxes["visit"][boxes["is_beside_subject"]].nunique()
    subject_count = np.ptp(boxes["subject_visit_count"]) + 1
    return bool(
        shared_count >= max(_MIN_SHARED_VISIT_COUNT, _MIN_SHARED_VISIT_FRACTION * subject_count)
    )
