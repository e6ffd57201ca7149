"""manifest.json: all that is needed to run a model, in a run folder or a zip's model/."""

import re
from dataclasses import dataclass, field
from typing import Any, Literal

from trapline_schema.errors import TraplineError
from trapline_schema.settings import require_positive

FORMAT_VERSION = 2
MAX_VIEW_SIDE = 4096
# The review threshold of a model whose accuracy has not been shown: no confidence reaches it.
REVIEW_ALL = 1.0

Averaging = Literal["mean", "gmean", "class-aware"]
# A photo takes its sequence's top label, its event's vote, or its own top label.
LabelRule = Literal["sequence", "vote", "frame"]
Precision = Literal["float32", "int8"]


@dataclass(frozen=True)
class View:
    """Which pixels a network is shown.

    whole: the frame, stretched. square: one square around the best box, at least `min_crop`
    pixels wide. subjects: one whole frame, and tight crops around boxes. Such a crop is
    `margin` times its box, and at least `smallest` times the frame's shorter side. A frame is
    decoded again if the finder's box would have less than `detail` times the tile's width.
    """

    kind: Literal["whole", "square", "subjects"]
    width: int
    height: int
    min_crop: int = 450
    margin: float = 1.1
    smallest: float = 0.1
    detail: float = 0.9

    def __post_init__(self) -> None:
        require_positive(self, "width", "height", "min_crop", "margin", "smallest")
        if max(self.width, self.height) > MAX_VIEW_SIDE:
            raise TraplineError(f"a view may be at most {MAX_VIEW_SIDE} pixels on a side")


@dataclass(frozen=True)
class Helper:
    """A network that serves a member's own, and what it is shown."""

    network: str
    view: View


@dataclass(frozen=True)
class Member:
    """One network of a model. With a `head` it yields features, without one probabilities.

    A `finder` draws boxes where no detector has. `names` describes crops as captions are described.
    """

    network: str
    view: View
    head: str | None = None
    weight: float = 1.0
    mirror_weight: float = 0.0
    # Of its own network on a CPU. Keras always has float32.
    precision: Precision = "float32"
    # Where it learned the labels in another order: its output for each of the manifest's labels.
    label_order: tuple[int, ...] = ()
    finder: Helper | None = None
    names: Helper | None = None

    @property
    def helpers(self) -> list[Helper]:
        return [helper for helper in (self.finder, self.names) if helper]

    @property
    def networks(self) -> list[str]:
        return [self.network, *(helper.network for helper in self.helpers)]

    def __post_init__(self) -> None:
        for name in (*self.networks, self.head):
            if name is not None and not re.fullmatch(r"[\w-]+", name):
                raise TraplineError(f"{name!r} is not a plain file name")
        if not (min(self.weight, self.mirror_weight) >= 0 < self.weight + self.mirror_weight):
            raise TraplineError("a model's weights cannot be negative, or all zero")


@dataclass(frozen=True)
class Context:
    """How much a sequence's `neighbours` in time count, and its `camera`'s other sequences.

    Where the camera counts, the sequence's `own` evidence may count for less than 1.
    """

    neighbours: float = 0.0
    camera: float = 0.0
    own: float = 1.0


@dataclass(frozen=True)
class Bursts:
    """How photos with no sequence id are grouped, as learned from the training data."""

    gap_seconds: float = 10.0
    max_frames: int = 10


@dataclass(frozen=True)
class Provenance:
    """What one run was fitted on. An unknown season or location is the empty string.

    `frames` and `sequences` count the readable training rows. `locations_by_season` also covers
    the validation rows.
    """

    recipe: dict[str, Any]
    data: str
    frames: int
    sequences: int
    locations_by_season: dict[str, tuple[str, ...]]
    held_out: str
    validation: str
    with_detections: bool


@dataclass(frozen=True)
class Manifest:
    labels: tuple[str, ...]
    priors: tuple[float, ...]
    multi_label: bool
    members: tuple[Member, ...]
    trained_on: tuple[Provenance, ...] = ()
    # iWildCam's numeric id of each label, where the training data had them.
    category_ids: dict[str, str] = field(default_factory=dict)
    average_passes: Averaging = "mean"
    average_frames: Averaging = "class-aware"
    labels_by: LabelRule = "sequence"
    # Labels that had no examples. Only a model that knows names can tell them apart.
    unseen_labels: tuple[str, ...] = ()
    # Whether a survey calls an unfamiliar animal `unknown`, and not the likeliest known species.
    says_unknown: bool = True
    context: Context = Context()
    # A call of an animal, and a call of `empty`, need review below these confidences.
    review_below: float = REVIEW_ALL
    review_empty_below: float = REVIEW_ALL
    bursts: Bursts = Bursts()
    time_limit_seconds: float = 8 * 3600.0
    versions: dict[str, str] = field(default_factory=dict)
    format_version: int = FORMAT_VERSION

    def __post_init__(self) -> None:
        if not self.members or not self.labels or len(self.labels) != len(self.priors):
            raise TraplineError("a model needs a network, labels, and one prior per label")

    def relies_on_boxes(self) -> bool:
        """Whether it learned from a detector's boxes, and so expects a record for each photo."""
        looks = any(member.head or member.view.kind == "square" for member in self.members)
        return looks and any(run.with_detections for run in self.trained_on)

    def crops_by_boxes(self) -> bool:
        """Whether a network of it learned that a photo without a box is empty."""
        squares = (member for member in self.members if member.view.kind == "square")
        return self.relies_on_boxes() and not all(member.finder for member in squares)

    def unnameable_labels(self) -> tuple[str, ...]:
        """The labels that only stand for "something new", as giving one would be a guess."""
        return () if any(member.names for member in self.members) else self.unseen_labels

    def trained_cells(self) -> set[tuple[str, str]]:
        """Each (season, location) that any of its runs was trained on."""
        return {
            (season, location)
            for run in self.trained_on
            for season, locations in run.locations_by_season.items()
            for location in locations
        }
