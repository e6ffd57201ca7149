"""Where a user's photos and labels are, and what the user says about how to read them."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:  # It imports pandas, which would slow `trapline --help`.
    from trapline.io.times import DateOrder


@dataclass(frozen=True)
class Source:
    """Where some photos are, and how to read them.

    `path` is a folder, or its COCO or CSV file. `images` has the photos, if elsewhere.

    `columns` maps trapline's name for a column to the user's. A level counts folders down from the
    top one, from 1; -1 is the folder that holds the photo.
    """

    path: Path
    detections: Path | None = None
    images: Path | None = None
    columns: Mapping[str, str] = field(default_factory=dict)
    date_order: "DateOrder | None" = None
    camera_level: int | None = None
    species_level: int | None = None
    # An earlier release trained on a table's unverified rows, and its jobs must still match.
    keeps_unverified: bool = field(default=False, compare=False)
