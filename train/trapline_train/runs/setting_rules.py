"""The conditions under which each recipe key has an effect, and the check of a user's overrides."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd

from trapline.arrays import Flags
from trapline.data.frames import sequence_edges
from trapline.data.labels import EMPTY, label_key
from trapline.data.time_faults import exact_times
from trapline.models.frameworks import import_keras
from trapline_schema.errors import TraplineError
from trapline_train.datasets.dataset import Dataset
from trapline_train.datasets.splits import coarsest_unit, is_known
from trapline_train.finder.adapting import FEWEST_PHOTOS
from trapline_train.heads.sequence_model import FOLDS
from trapline_train.machines.choice import THIS_MACHINE
from trapline_train.recipes.recipe import OPTIONAL_SECTIONS, SPELLINGS_KEY, Recipe
from trapline_train.runs.adaptation import has_labels_without_examples, needs_built_in_detector
from trapline_train.runs.request import Request
from trapline_train.storage.stored_models import read_manifest


@dataclass(frozen=True)
class Job:
    """What decides whether a setting has an effect. A zero-shot job has no `request`.

    `training_masks` select the training rows: one mask for a run, or one for each fold.
    """

    recipe: Recipe
    labels: Sequence[str]
    request: Request | None = None
    training_masks: Sequence[Flags] = ()

    @classmethod
    def from_request(cls, request: Request, training_masks: Sequence[Flags] = ()) -> "Job":
        dataset = request.dataset
        if not training_masks:
            training_masks = [~dataset.held_out(request.holdout_seasons, request.holdout_locations)]
        return cls(request.recipe, dataset.labels, request, training_masks)

    @cached_property
    def dataset(self) -> Dataset:
        assert self.request
        return self.request.dataset.subset(np.any(self.training_masks, axis=0))

    @property
    def frames(self) -> pd.DataFrame:
        return self.dataset.frames

    @property
    def reuses_network(self) -> bool:
        return bool(self.request and self.request.on_top_of)

    @property
    def has_detections(self) -> bool:
        return self.request is not None and bool(self.frames["boxes"].notna().any())

    @property
    def has_built_in_detector(self) -> bool:
        if self.request and self.request.on_top_of:
            return read_manifest(self.request.on_top_of).members[0].finder is not None
        if self.recipe.finder or not self.request:
            return self.recipe.finder is not None and self.recipe.uses_boxes
        return needs_built_in_detector(self.recipe, self.frames)

    @property
    def has_unseen_labels(self) -> bool:
        request = self.request
        return request is None or any(
            has_labels_without_examples(request.dataset, mask) for mask in self.training_masks
        )

    @property
    def drawn_box_count(self) -> int:
        """The number of training images with a box that a person drew."""
        boxes = self.dataset.drawn_boxes
        return 0 if boxes is None else int(self.frames["id"].isin(boxes["id"]).sum())

    @property
    def can_use_requested_precision(self) -> bool:
        assert self.request
        is_remote = self.request.machines.fine_tune is not THIS_MACHINE.fine_tune
        if is_remote or not self.recipe.training.mixed_precision:
            return True
        import_keras()
        from trapline_train.finetuning.learners import uses_mixed_precision

        return uses_mixed_precision(self.recipe.training)


class Condition(NamedTuple):
    """A requirement of a setting. `reason` is shown when `is_met` is false."""

    is_met: Callable[[Job], object]
    reason: str


_NEW_NETWORK = Condition(
    lambda job: not job.reuses_network,
    "--on-top-of reuses that run's network, view and finder, and uses no names",
)
_LABELLED_IMAGES = Condition(
    lambda job: job.request, "a model from a species list fits nothing to images"
)
_FINE_TUNING = Condition(
    lambda job: job.recipe.training.epochs,
    "training.epochs is 0, so the backbone is frozen (--epochs N fine-tunes it)",
)
_SGD = Condition(
    lambda job: job.recipe.training.optimizer == "sgd", "it requires training.optimizer=sgd"
)
_STEP_SCHEDULE = Condition(
    lambda job: job.recipe.training.schedule.kind == "steps",
    "training.schedule.kind is cosine, which uses warmup_batches, peak and final",
)
_COSINE_SCHEDULE = Condition(
    lambda job: job.recipe.training.schedule.kind == "cosine",
    "training.schedule.kind is steps, which uses from_epochs and rates",
)
_SEASONS_TO_ORDER = Condition(
    lambda job: job.recipe.training.order != "seasons" or is_known(job.frames, "season"),
    "the training data has fewer than two seasons",
)
_GPU = Condition(lambda job: job.can_use_requested_precision, "mixed precision requires a GPU")
_SQUARE_VIEW = Condition(
    lambda job: job.recipe.view.kind == "square", "it requires view.kind=square"
)
_SUBJECT_CROPS = Condition(
    lambda job: job.recipe.view.kind == "subjects" or job.recipe.names,
    "it requires view.kind=subjects, or [names]",
)
_USES_BOXES = Condition(
    lambda job: job.recipe.uses_boxes,
    "view.kind is whole and there is no [head], so nothing uses the finder's boxes",
)
_BUILT_IN_DETECTOR = Condition(lambda job: job.has_built_in_detector, "the model has no finder")
_NO_BUILT_IN_DETECTOR = Condition(
    lambda job: not job.has_built_in_detector,
    "the model has a finder, so head.finder_summary applies",
)
_DRAWN_BOXES = Condition(
    lambda job: job.drawn_box_count >= FEWEST_PHOTOS,
    f"fewer than {FEWEST_PHOTOS} training images have a COCO box annotation",
)
_HEAD = Condition(lambda job: job.recipe.head, "the recipe has no [head]")
_NO_HEAD = Condition(
    lambda job: not job.recipe.head, "a [head] classifies a whole sequence, not each frame"
)
_NAMES = Condition(lambda job: job.recipe.names, "the recipe has no [names]")
_HEAD_USES_NAMES = Condition(
    lambda job: job.recipe.head and job.recipe.head.names, "head.names is false"
)
_DETECTIONS = Condition(lambda job: job.has_detections, "the training data has no detections")
_TIMESTAMPS = Condition(
    lambda job: exact_times(job.frames).notna().any(), "the training data has no usable timestamps"
)
_MULTI_FRAME_SEQUENCES = Condition(
    lambda job: len(sequence_edges(job.frames)) <= len(job.frames),
    "every training sequence has a single frame",
)
_CAMERA_FOLDS = Condition(
    lambda job: coarsest_unit(job.frames, FOLDS) == "location",
    f"the training data has fewer than {FOLDS} cameras",
)
# A user who sets both keys of such a pair has specified a value for either kind of data.
_NO_DETECTIONS = Condition(
    lambda job: not job.has_detections or {"view.width", "view.height"} & {*job.recipe.overrides},
    "the training data has detections, so view.width and view.height apply",
)
_UNSEEN_LABELS = Condition(
    lambda job: "names.side" in job.recipe.overrides or job.has_unseen_labels,
    "every label has training examples, so names.side applies",
)

# A key has an effect if its own conditions and those of each enclosing section are met.
CONDITIONS: Mapping[str, tuple[Condition, ...]] = {
    "name": (),
    "backbone": (_NEW_NETWORK,),
    "weights": (_NEW_NETWORK,),
    "average_frames": (_NO_HEAD,),
    "labels_by": (),
    "max_side_without_detections": (_NEW_NETWORK, _NO_DETECTIONS),
    "view": (_NEW_NETWORK,),
    "view.kind": (),
    "view.width": (),
    "view.height": (),
    "view.min_crop": (_SQUARE_VIEW,),
    "view.margin": (_SUBJECT_CROPS,),
    "view.smallest": (_SUBJECT_CROPS,),
    "view.detail": (_BUILT_IN_DETECTOR,),
    "training": (),
    "training.epochs": (),
    "training.batch_size": (_FINE_TUNING,),
    "training.accumulation": (_FINE_TUNING,),
    "training.optimizer": (_FINE_TUNING,),
    "training.momentum": (_FINE_TUNING, _SGD),
    "training.weight_decay": (_FINE_TUNING,),
    "training.dropout": (_FINE_TUNING,),
    "training.order": (_FINE_TUNING, _SEASONS_TO_ORDER),
    "training.keep": (_FINE_TUNING,),
    "training.validation_frames": (_FINE_TUNING,),
    "training.mixed_precision": (_FINE_TUNING, _GPU),
    "training.save_every_seconds": (_FINE_TUNING,),
    "training.schedule": (_FINE_TUNING,),
    "training.schedule.kind": (),
    "training.schedule.from_epochs": (_STEP_SCHEDULE,),
    "training.schedule.rates": (_STEP_SCHEDULE,),
    "training.schedule.warmup_batches": (_COSINE_SCHEDULE,),
    "training.schedule.peak": (_COSINE_SCHEDULE,),
    "training.schedule.final": (_COSINE_SCHEDULE,),
    "training.augmentation": (_FINE_TUNING,),
    "training.augmentation.flip": (),
    "training.augmentation.rotation": (),
    "training.augmentation.zoom": (),
    "training.augmentation.shift": (),
    "training.augmentation.shear": (),
    "head": (_HEAD,),
    "head.whole_frame": (_LABELLED_IMAGES, _NO_BUILT_IN_DETECTOR),
    "head.finder_summary": (_LABELLED_IMAGES, _BUILT_IN_DETECTOR),
    "head.finder": (_LABELLED_IMAGES, _BUILT_IN_DETECTOR),
    "head.motion": (_LABELLED_IMAGES, _MULTI_FRAME_SEQUENCES),
    "head.time_of_day": (_LABELLED_IMAGES, _TIMESTAMPS),
    "head.detector": (_LABELLED_IMAGES, _DETECTIONS),
    "head.names": (_LABELLED_IMAGES, _NEW_NETWORK, _NAMES),
    "head.neighbours": (_LABELLED_IMAGES, _TIMESTAMPS),
    "head.same_camera": (_LABELLED_IMAGES, _CAMERA_FOLDS),
    "head.new_species": (_LABELLED_IMAGES,),
    "head.ridge": (_LABELLED_IMAGES,),
    "head.landmarks": (_LABELLED_IMAGES,),
    "finder": (_NEW_NETWORK, _USES_BOXES, _BUILT_IN_DETECTOR),
    "finder.backbone": (),
    "finder.width": (),
    "finder.height": (),
    "finder.weights": (),
    "finder.learn": (_LABELLED_IMAGES, _DRAWN_BOXES),
    "names": (_NEW_NETWORK, _NAMES, _HEAD_USES_NAMES),
    "names.side": (),
    "names.side_alone": (_UNSEEN_LABELS,),
    "names.weights": (),
    SPELLINGS_KEY: (),
}


def find_ineffective_reason(key: str, job: Job) -> str | None:
    """Return why the override `key` has no effect on `job`, or None if it has one."""
    if key in OPTIONAL_SECTIONS and not getattr(job.recipe, key):
        # Disabling a section succeeds, except for a finder that comes with a reused network.
        return _NEW_NETWORK.reason if key == "finder" and job.has_built_in_detector else None
    is_spelling = key.startswith(f"{SPELLINGS_KEY}.")
    parts = (SPELLINGS_KEY if is_spelling else key).split(".")
    for depth in range(1, len(parts) + 1):
        for condition in CONDITIONS[".".join(parts[:depth])]:
            if not condition.is_met(job):
                return condition.reason
    return _check_spelled_label(key.removeprefix(f"{SPELLINGS_KEY}."), job) if is_spelling else None


def _check_spelled_label(label: str, job: Job) -> str | None:
    if label_key(label) not in map(label_key, job.labels):
        return f"the data has no label {label!r}"
    assert job.recipe.names
    if label_key(label) == EMPTY and label in job.recipe.names.spellings:
        return f"the label {EMPTY!r} is not matched by name"
    return None


def require_effective_settings(*jobs: Job) -> None:
    """Raise TraplineError naming each override that has no effect on any of the `jobs`."""
    reasons: dict[str, list[str | None]] = {}
    for job in jobs:
        for key in job.recipe.overrides:
            reasons.setdefault(key, []).append(find_ineffective_reason(key, job))
    recipe_names = ", ".join(dict.fromkeys(job.recipe.name for job in jobs))
    if lines := [
        f"{key} has no effect on recipe {recipe_names}: {key_reasons[0]}."
        for key, key_reasons in reasons.items()
        if all(key_reasons)
    ]:
        raise TraplineError("\n".join(lines))
