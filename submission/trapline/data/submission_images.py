"""The test images of a competition, joined to the rows of its template."""

from pathlib import Path

import numpy as np
import pandas as pd

from trapline.data import coco, competition
from trapline.data.detections import attach_detections, find_detections
from trapline.data.frames import make_frames
from trapline.data.image_index import resolve_image_paths
from trapline.data.image_tables import match_id_column, read_image_table
from trapline.data.templates import Template
from trapline.io.documents import read_records
from trapline.io.tables import column_key, read_header
from trapline.system.console import log
from trapline_schema.documents import COCO_IMAGES
from trapline_schema.errors import TraplineError, name_some
from trapline_schema.manifest import Bursts
from trapline_schema.tables import METADATA


def read_test_frames(template: Template, bursts: Bursts) -> tuple[pd.DataFrame, bool]:
    """The frames that `template` asks about, with their detections, and `per_image`.

    The template's ids are the frames' `id` if `per_image` is true, and else their `sequence`.
    """
    data = template.path.parent
    information_path = coco.find_iwildcam_file(data, coco.TEST_INFORMATION)
    table_path = competition.find_optional_photo_table(data, "test")
    if (
        table_path
        and template.kind == "probability"
        and _has_id_and_file_columns(table_path, template)
    ):
        frames = competition.read_frames(table_path, data, id_heading=template.id_heading)
        return _select_frames(frames, frames["sequence"], template), False
    if information_path:
        (images,) = read_records(information_path, (COCO_IMAGES,))
    elif table_path:
        images = read_image_table(table_path, template).drop_duplicates(["id", "file_name"])
    else:
        columns = dict.fromkeys(COCO_IMAGES.optional, "")
        images = pd.DataFrame({"id": template.ids, "file_name": template.ids, **columns})
    prefer_sequences = template.kind == "count" or competition.is_hakunas(template.id_heading)
    row_ids = match_id_column(template.ids, images, prefer_sequences)
    paths = resolve_image_paths(images["file_name"], data, "test")
    source = information_path or table_path or template.path
    frames = coco.frames_of_images(source, images.assign(file_name=paths), data, bursts)
    row_id_by_image = row_ids.set_axis(images["id"])
    frames = _select_frames(frames, frames["id"].map(row_id_by_image), template)
    frame_row_ids = frames["id"].map(row_id_by_image)
    if row_ids.name != "seq_id" and not frame_row_ids.is_unique:
        repeated = name_some(frame_row_ids[frame_row_ids.duplicated()].unique())
        raise TraplineError(f"{source} lists several images for the template's id {repeated}.")
    # The built-in detector searches one frame of a sequence, so each counted row is a sequence.
    if row_ids.name == "seq_id" or template.kind == "count":
        return _regroup_frames(frames, frame_row_ids), False
    return frames.assign(id=frame_row_ids), True


def _has_id_and_file_columns(table_path: Path, template: Template) -> bool:
    """Whether the table has both the template's id column and a column of file names."""
    keys, file_column = set(map(column_key, read_header(table_path))), METADATA.columns[0]
    has_files = not keys.isdisjoint(map(column_key, (file_column.name, *file_column.aliases)))
    has_ids = column_key(template.id_heading) in keys
    return competition.is_hakunas(template.id_heading) or (has_files and has_ids)


def _select_frames(frames: pd.DataFrame, row_ids: pd.Series, template: Template) -> pd.DataFrame:
    """Keep the frames whose `row_ids` are in `template`, and attach their detections."""
    ids = template.ids
    is_requested = pd.Index(ids).get_indexer(row_ids) >= 0
    absent = ids[pd.Index(row_ids.unique()).get_indexer(ids) < 0]
    if len(absent) > len(ids) / 2:
        raise TraplineError(
            f"Most ids of {template.path} have no photos listed: {name_some(absent)}."
        )
    if len(absent):
        log.warning("Given the priors, as no photos are listed for them: %s.", name_some(absent))
    if not is_requested.all():
        extra_ids = name_some(row_ids[~is_requested].unique())
        log.warning("Not in the template, so left out: %s.", extra_ids)
    frames = frames[is_requested].reset_index(drop=True)
    return attach_detections(frames, find_detections(template.path.parent))


def _regroup_frames(frames: pd.DataFrame, sequences: pd.Series) -> pd.DataFrame:
    times, locations, seasons = frames["time"], frames["location"], frames["season"]
    order = pd.Series(np.arange(len(frames)))
    regrouped = make_frames(
        frames["id"], frames["path"], sequences, times, locations, seasons, order
    )
    boxes = frames["boxes"].to_numpy()[pd.Index(frames["id"]).get_indexer(regrouped["id"])]
    return regrouped.assign(boxes=pd.Series(boxes, dtype=object))
