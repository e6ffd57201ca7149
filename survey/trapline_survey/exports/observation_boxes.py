"""Bounding boxes for Camtrap DP's media-level observations."""

import numpy as np
import pandas as pd

from trapline.data.labels import UNKNOWN, label_kind
from trapline.io.clips import are_clips
from trapline_survey.columns import map_distinct
from trapline_survey.snapshot import Snapshot

BOX_FIELDS = ["bboxX", "bboxY", "bboxWidth", "bboxHeight"]
_ENCLOSING_EDGES = {"left": "min", "top": "min", "right": "max", "bottom": "max"}


def attach_boxes(observations: pd.DataFrame, snapshot: Snapshot) -> pd.DataFrame:
    """Add `BOX_FIELDS` to `observations`, whose index is the file's row, in ascending order.

    A label with one box for each individual becomes one row for each box, with `count` 1. If the
    numbers differ, or two species share the boxes, its one box encloses all those of its kind.
    """
    kinds = map_distinct(observations["label"], label_kind).replace(UNKNOWN, "animal")
    rows = observations.assign(kind=kinds).rename_axis("row").reset_index()
    boxes, key = _select_boxes(snapshot, rows["row"].iat[0], rows["row"].iat[-1]), ["row", "kind"]
    by_key = boxes.groupby(key)
    enclosing = by_key.agg(_ENCLOSING_EDGES).assign(box_count=by_key.size())
    rows = rows.merge(enclosing.reset_index(), "left", on=key)
    is_split = rows["box_count"].eq(rows["count"]) & ~rows.duplicated(key, keep=False)
    split = rows[is_split].drop(columns=list(_ENCLOSING_EDGES)).reset_index(names="order")
    split = split.merge(boxes, on=key).set_index("order").assign(count=1)
    rows = pd.concat([rows[~is_split], split]).sort_index(kind="stable").set_index("row")
    fields = rows["left"], rows["top"], rows["right"] - rows["left"], rows["bottom"] - rows["top"]
    return rows.assign(
        **{name: values.round(4) for name, values in zip(BOX_FIELDS, fields, strict=True)}
    )


def _select_boxes(snapshot: Snapshot, first_row: int, last_row: int) -> pd.DataFrame:
    """Return the counted boxes, clipped to the image. The standard has no frame for a video's."""
    start, stop = snapshot.boxes["row"].searchsorted([first_row, last_row + 1])
    boxes = snapshot.boxes.iloc[start:stop]
    is_video = np.asarray(are_clips(snapshot.photos["file_name"].take(boxes["row"])))
    boxes = boxes[boxes["counts"] & ~is_video]
    x, y, width, height = (boxes[name].astype(float) for name in ("x", "y", "width", "height"))
    edges = pd.DataFrame({"left": x, "top": y, "right": x + width, "bottom": y + height})
    edges = edges.clip(0, 1).round(4)
    has_area = edges["right"].gt(edges["left"]) & edges["bottom"].gt(edges["top"])
    return boxes[["row", "kind"]].join(edges)[has_area]
