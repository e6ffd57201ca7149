"""A detector's output, from MegaDetector (formats 1.0 to 1.6) or SpeciesNet, as photos' boxes."""

import math
import re
from collections import defaultdict
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from trapline.data import coco
from trapline.data.detection_matching import NO_RECORD, match_files
from trapline.data.frames import Box
from trapline.data.labels import EMPTY, PERSON, VEHICLE, get_generic_kind, label_kind
from trapline.io.documents import RecordTable, as_text, stream_document
from trapline.io.files import find_json_file
from trapline.system.console import log
from trapline_schema.documents import DETECTION_CATEGORIES, DETECTOR_IMAGES, SPECIESNET_PREDICTIONS
from trapline_schema.errors import TraplineError, name_some

# Confidences shrank with v5. 0.6 is what the published InceptionV3 solution's relatives used.
THRESHOLD_BEFORE_V5, THRESHOLD_FROM_V5 = 0.6, 0.2
# A survey's frames say whether the detector looked for people, and whether it may have found one.
PERSON_SEARCHED, PERSON_DETECTED = "person_searched", "person_detected"
# Missing a person costs more than withholding an animal, so weaker boxes count as evidence.
_PERSON_THRESHOLD_FRACTION = 0.5


class _Detection(NamedTuple):
    """A detection as the file has it.

    `edges` is None if they are faulty, which matters only where the detection is used.
    """

    confidence: float
    category: str
    edges: tuple[float, float, float, float] | None
    frame_number: str


def find_detections(folder: Path) -> Path | None:
    """The detections file in `folder`, else in the `metadata/` directory of iWildCam."""
    has_iwildcam_files = any(
        coco.find_iwildcam_file(folder, role)
        for role in (coco.TEST_INFORMATION, coco.TRAIN_ANNOTATIONS)
    )
    directories = coco.list_metadata_directories(folder) if has_iwildcam_files else [folder]
    pattern = r"(?i)(?!\.).*(megadetector|speciesnet|detections)"
    return find_json_file(directories, pattern, "detections files")


def attach_detections(
    frames: pd.DataFrame,
    path: Path | None,
    for_survey: bool = False,
    copies: pd.DataFrame | None = None,
) -> pd.DataFrame:
    """Add `boxes`. `copies` has the `id` and `path` of other files that show the frame at `row`.

    A frame without boxes of its own takes a copy's, and a person in any copy is detected.
    """
    if path is None:
        return frames
    images, boxes = read_detections(path, for_survey)
    by_id = pd.Series(range(len(images)), index=images["id"])
    by_id = by_id[~by_id.index.duplicated(keep="last")]
    files = frames[["id", "path"]].assign(row=range(len(frames)))
    files = pd.concat([files, copies], ignore_index=True)
    records = by_id.reindex(files["id"], fill_value=NO_RECORD).to_list()
    if images["file"].ne("").any():
        pairs = zip(records, match_files(files["path"], images["file"]), strict=True)
        records = [by_file if own == NO_RECORD else own for own, by_file in pairs]
    has_record = pd.Series(records, dtype=int).ne(NO_RECORD).groupby(files["row"]).any()
    unmatched = frames["id"][~has_record.to_numpy()]
    if len(unmatched) == len(frames):
        theirs = images["file"].mask(images["file"].eq(""), images["id"])
        raise TraplineError(
            f"{path} describes none of these photos, or cannot tell them apart. It has "
            f"{name_some(theirs, 2)}; the photos are {name_some(frames['path'], 2)}. "
            "Cameras reuse file names, so the folders must agree too."
        )
    if len(unmatched):
        log.warning("%s has no record of %s.", path, name_some(unmatched))
    attached = [None if record == NO_RECORD else boxes[record] for record in records]
    for row, copy_boxes in zip(files["row"][len(frames) :], attached[len(frames) :], strict=True):
        if attached[row] is None:
            attached[row] = copy_boxes
    del attached[len(frames) :]
    if for_survey:
        screening = images[[PERSON_SEARCHED, PERSON_DETECTED]].reset_index(drop=True)
        screening = screening.reindex(records, fill_value=False).set_axis(files.index)
        frames = frames.assign(**screening.groupby(files["row"]).any().set_axis(frames.index))
    return frames.assign(boxes=pd.Series(attached, dtype=object))


def read_detections(
    path: Path, for_survey: bool = False
) -> tuple[pd.DataFrame, list[tuple[Box, ...] | None]]:
    """Each record's `file` and `id`, and its confident boxes; None where the detector failed.

    With `for_survey`, categories such as `hiker` are people, and a video has one frame's boxes of
    each kind. Training does neither, because its boxes are part of a stored run's identity. The
    table then also has `PERSON_SEARCHED` and `PERSON_DETECTED`.
    """
    schemas = {schema.key: schema for schema in (DETECTOR_IMAGES, SPECIESNET_PREDICTIONS)}
    records: RecordTable | None = None
    found: list[list[_Detection] | None] = []
    sections: dict[str, dict[str, Any]] = {}
    for key, value in stream_document(path):
        if key in schemas:
            records = records or RecordTable(path, schemas[key])
            records.add(value)
            try:
                found.append(_detections(value))
            except (AttributeError, KeyError, TypeError, ValueError):
                cause = "each detection needs a category, and a conf of at most 1"
                raise records.fault(records.count, cause) from None
        elif isinstance(value, dict):
            sections[key] = value
    if not records:
        raise TraplineError(
            f"{path} has neither MegaDetector's 'images' nor SpeciesNet's 'predictions'."
        )
    table, threshold = records.table(), _threshold(sections.get("info", {}))
    if "filepath" in table:  # SpeciesNet runs MegaDetector v5, and does not say so.
        table, threshold = pd.DataFrame({"file": table["filepath"], "id": ""}), THRESHOLD_FROM_V5
    listed = sections.get("detection_categories") or DETECTION_CATEGORIES
    get_kind = label_kind if for_survey else get_generic_kind
    kinds: dict[str, Any] = {key: _box_kind(get_kind(str(name))) for key, name in listed.items()}

    def confident(number: int, detections: list[_Detection]) -> tuple[Box, ...]:
        boxes, frame_numbers = [], []
        for confidence, category, edges, frame_number in detections:
            # Repeat-detection elimination rejects a box by negating its confidence.
            if confidence > 0 and confidence >= threshold and kinds.get(category):
                if edges is None:
                    raise records.fault(number, "a detection needs a bbox of four fractions")
                boxes.append(Box(*edges, confidence, kinds[category]))
                frame_numbers.append(frame_number)
        if for_survey and any(frame_numbers):
            boxes = _select_fullest_frames(boxes, frame_numbers)
        return tuple(sorted(boxes, key=lambda box: (box.confidence, box), reverse=True))

    if for_survey:
        table = table.assign(**_screen_for_people(found, kinds, threshold))
    numbered = enumerate(found, 1)
    return table, [None if each is None else confident(number, each) for number, each in numbered]


def _screen_for_people(
    records: list[list[_Detection] | None], kinds: dict[str, Any], threshold: float
) -> dict[str, list[bool]]:
    """The two columns for `records`. A vehicle counts as a detection, since it carries people."""
    by_kind = {PERSON: threshold * _PERSON_THRESHOLD_FRACTION, VEHICLE: threshold}
    thresholds = {category: by_kind[kind] for category, kind in kinds.items() if kind in by_kind}
    has_person_category = PERSON in kinds.values()
    return {
        PERSON_SEARCHED: [has_person_category and record is not None for record in records],
        PERSON_DETECTED: [
            any(
                each.confidence > 0 and each.confidence >= thresholds.get(each.category, math.inf)
                for each in record or ()
            )
            for record in records
        ],
    }


def _select_fullest_frames(boxes: list[Box], frame_numbers: list[str]) -> list[Box]:
    """For each kind, the boxes of the video frame with the highest total confidence.

    An individual has a box in every frame, so all frames together would overcount it.
    """
    by_kind: dict[str, dict[str, list[Box]]] = defaultdict(lambda: defaultdict(list))
    for box, frame_number in zip(boxes, frame_numbers, strict=True):
        by_kind[box.kind][frame_number].append(box)
    return [
        box
        for by_frame in by_kind.values()
        for box in max(by_frame.values(), key=lambda frame: sum(box.confidence for box in frame))
    ]


def _box_kind(kind: str | None) -> str | None:
    if kind == EMPTY:
        return None
    return kind if kind in (PERSON, VEHICLE) else "animal"


def _detections(record: dict[str, Any]) -> list[_Detection] | None:
    if record.get("detections") is None or (record.get("failure") and not record["detections"]):
        return None
    detections = []
    for detection in record["detections"]:
        if not (confidence := float(detection["conf"])) <= 1.5:
            raise ValueError
        category = as_text(detection["category"]).removesuffix(".0")
        edges, frame_number = _edges(detection.get("bbox")), str(detection.get("frame_number", ""))
        detections.append(_Detection(confidence, category, edges, frame_number))
    return detections


def _edges(bbox: Any) -> tuple[float, float, float, float] | None:
    try:
        x, y, width, height = map(float, bbox)
    except (TypeError, ValueError):
        return None
    edges = x, y, width, height
    return edges if all(-0.5 <= edge <= 1.5 for edge in edges) else None


def _threshold(info: dict[str, Any]) -> float:
    metadata = info.get("detector_metadata")
    metadata = metadata if isinstance(metadata, dict) else {}
    stated = metadata.get("typical_detection_threshold")
    if isinstance(stated, int | float) and math.isfinite(stated):
        return stated
    name = f"{metadata.get('megadetector_version', '')} {info.get('detector', '')}"
    if version := re.search(r"(?i)v(\d+)", name):
        return THRESHOLD_FROM_V5 if int(version[1]) >= 5 else THRESHOLD_BEFORE_V5
    oldest_format = as_text(info.get("format_version")) in ("", "1", "1.0")
    return THRESHOLD_BEFORE_V5 if oldest_format else THRESHOLD_FROM_V5
