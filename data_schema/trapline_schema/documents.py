"""The JSON files that users bring: each is an object that holds long arrays of records."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Records:
    """The array under `key`. Fields are read as text, whether they were text or numbers."""

    key: str
    required: tuple[str, ...]
    optional: tuple[str, ...] = ()
    # These are optional too, and NaN where absent. The rectangle `bbox` gives the columns
    # `bbox_x`, `bbox_y`, `bbox_width` and `bbox_height`.
    numbers: tuple[str, ...] = ()
    rectangles: tuple[str, ...] = ()


COCO_IMAGES = Records(
    "images",
    ("id", "file_name"),
    ("location", "datetime", "date_captured", "seq_id", "frame_num", "season"),
    numbers=("width", "height"),
)
COCO_CATEGORIES = Records("categories", ("id", "name"))
COCO_ANNOTATIONS = Records(
    "annotations", ("image_id", "category_id"), ("season",), rectangles=("bbox", "bbox_relative")
)

DETECTOR_IMAGES = Records("images", (), ("file", "id"))
SPECIESNET_PREDICTIONS = Records("predictions", ("filepath",))
DETECTION_CATEGORIES = {"1": "animal", "2": "person", "3": "vehicle"}

DP_RESOURCES = Records("resources", ("name",), ("path", "schema"))
