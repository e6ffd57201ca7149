"""A survey in MegaDetector's format, which Timelapse reads."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from trapline.data.frames import Box
from trapline.data.labels import EMPTY, PERSON, VEHICLE, label_kind
from trapline_survey.exports.video_frames import VideoFrame, find_video_frames
from trapline_survey.survey import Survey
from trapline_train.datasets.detection_files import detection_record, write_detections

CLASSIFICATIONS = "classifications.json"


class _Sighting(NamedTuple):
    """`kind` is that of a `Box`. `classification` is the format's [category id, confidence]."""

    kind: Any
    individual_count: int
    classification: tuple[str, float]


def write_classifications(path: Path, survey: Survey) -> None:
    """Write the survey in MegaDetector's format to `path`, which is in the survey's directory."""
    ids = {label: str(at) for at, label in enumerate(survey.sequences.columns)}
    snapshot, seen = survey.snapshot, survey.sightings
    kinds = {label: _get_box_kind(label) for label in ids}
    labels, confidences = seen["label"].tolist(), seen["confidence"].astype(float).round(4).tolist()
    counts = seen["count"].tolist()
    edges = seen.index.searchsorted(range(len(survey.images) + 1)).tolist()
    photos = survey.images[["file_name", "reason", "checked"]].join(snapshot.photos["has_record"])
    has_detections = photos.index.isin(seen.index[seen["label"].ne(EMPTY)])
    has_detections |= photos["has_record"].to_numpy() & np.isin(photos.index, snapshot.boxes["row"])
    video_frames = find_video_frames(snapshot, has_detections, path.parent)

    def generate_records() -> Iterator[dict[str, Any]]:
        for row, file, reason, checked, has_record in photos.itertuples():
            indices, boxes = range(edges[row], edges[row + 1]), snapshot.boxes_of(row)
            if not indices:
                record = {"file": file, "failure": reason, "detections": None}
            elif labels[indices[0]] == EMPTY and (checked or not has_record):
                # A box in an image that is labelled empty would read as an animal.
                record = detection_record(file, [])
            else:
                sightings = [
                    _Sighting(kinds[labels[at]], counts[at], (ids[labels[at]], confidences[at]))
                    for at in indices
                ]
                record = _build_record(file, _assign_boxes(sightings, boxes, checked, has_record))
            if row in video_frames:
                _add_video_fields(record, video_frames[row])
            yield record

    categories = {id: label for label, id in ids.items()}
    write_detections(path, generate_records(), classification_categories=categories)


def _get_box_kind(label: str) -> str:
    return kind if (kind := label_kind(label)) in (EMPTY, PERSON, VEHICLE) else "animal"


def _assign_boxes(
    sightings: list[_Sighting], boxes: list[Box], checked: bool, has_record: bool
) -> list[tuple[Box, _Sighting | None]]:
    """Give each of a file's `sightings` boxes of its own, as Timelapse keeps one class per box.

    Boxes come best first. A further species takes as many of the last as it has individuals, or
    else a copy of the first. A label with no box of its kind takes the boxes that match no label,
    or else the whole image.
    """
    if sightings[0].kind == EMPTY:
        return [(box, sightings[0]) for box in boxes]
    kinds = dict.fromkeys(sighting.kind for sighting in sightings)
    unmatched = [box for box in boxes if box.kind not in kinds]
    # A label overrules the built-in detector. Only a checked one overrules an external detector,
    # and its box of a person always stays.
    retained = [box for box in unmatched if box.kind == PERSON or (has_record and not checked)]
    spare = [box for box in unmatched if box not in retained]
    assigned: list[tuple[Box, _Sighting | None]] = []
    for kind in kinds:
        main, *others = (sighting for sighting in sightings if sighting.kind == kind)
        if not (available := [box for box in boxes if box.kind == kind]):
            whole_image = Box(0, 0, 1, 1, max(main.classification[1], 0.01), kind)
            available, spare = [box._replace(kind=kind) for box in spare] or [whole_image], []
        further: list[tuple[Box, _Sighting | None]] = []
        for sighting in others:
            split = max(len(available) - sighting.individual_count, 1)
            further += [(box, sighting) for box in available[split:] or available[:1]]
            available = available[:split]
        assigned += [*((box, main) for box in available), *further]
    return assigned + [(box, None) for box in retained]


def _build_record(file: str, assigned: list[tuple[Box, _Sighting | None]]) -> dict[str, Any]:
    record = detection_record(file, [box for box, _ in assigned])
    for detection, (box, sighting) in zip(record["detections"], assigned, strict=True):
        if sighting and box.kind == "animal":
            detection["classifications"] = [sighting.classification]
    return record


def _add_video_fields(record: dict[str, Any], frame: VideoFrame) -> None:
    """The format marks a video that failed with a frame rate of -1."""
    record["frame_rate"] = frame.frame_rate or (-1.0 if "failure" in record else 0.0)
    for detection in record["detections"] or ():
        detection["frame_number"] = frame.frame_number
