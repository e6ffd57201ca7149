"""Writing boxes in MegaDetector's format."""

import json
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from trapline.data.frames import Box
from trapline.io.files import atomic_path
from trapline_schema.documents import DETECTION_CATEGORIES


def detection_record(file: str, boxes: Sequence[Box] | None) -> dict[str, Any]:
    if boxes is None:
        return {"file": file, "failure": "No detector result", "detections": None}
    categories = {kind: category for category, kind in DETECTION_CATEGORIES.items()}
    detections = [
        {
            "category": categories.get(box.kind, categories["animal"]),
            "conf": box.confidence,
            "bbox": [float(edge) for edge in box[:4]],
        }
        for box in boxes
    ]
    return {"file": file, "detections": detections}


def write_detections(path: Path, records: Iterable[dict[str, Any]], **sections: Any) -> None:
    """Write MegaDetector's format a record at a time. Every box in it counts as confident."""
    metadata = {"megadetector_version": "unknown", "typical_detection_threshold": 0.01}
    info = {"format_version": "1.4", "detector": "unknown", "detector_metadata": metadata}
    head = {"info": info, "detection_categories": DETECTION_CATEGORIES, **sections}
    with atomic_path(path) as draft, draft.open("w", encoding="utf-8") as file:
        file.write(json.dumps(head).removesuffix("}") + ', "images": [')
        for number, record in enumerate(records):
            file.write(("," if number else "") + "\n" + json.dumps(record))
        file.write("\n]}\n")
