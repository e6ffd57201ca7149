"""The one prediction pipeline. The zip, `predict`, validation and cluster workers all call it."""

from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from trapline.arrays import Flags, Floats
from trapline.data.frames import sequence_edges
from trapline.models.heads import Features
from trapline.models.model import Model
from trapline.prediction.context import Surroundings
from trapline.prediction.judge import Judge
from trapline.prediction.observer import Observer
from trapline.prediction.passes import open_passes
from trapline.prediction.work import (
    STATUS,
    Arrays,
    Gather,
    Runner,
    Work,
    gather_in_memory,
    report_unusable,
    run_here,
)
from trapline.system.console import log
from trapline_schema.errors import TraplineError, name_some
from trapline_schema.manifest import Context, Manifest

# No probability is written as exactly 0 or 1.
MARGIN = 1e-6


class Effort(NamedTuple):
    """How many passes to run, the heaviest first, and on how many frames of a sequence."""

    passes: int
    frames: int | None = None


@dataclass(frozen=True)
class Predictions:
    """The results for a frames table.

    `sequences` has the priors where `judged` is false. In `by_frame`, unusable frames are NaN.
    `found` has the boxes of a model with a finder, as `pack_boxes` gives them. `features` are
    there if they were asked for, and the model has a head.
    """

    frames: pd.DataFrame
    statuses: NDArray[Any]
    sequences: pd.DataFrame
    judged: Flags
    unfamiliar: Flags
    by_frame: Floats | None
    found: Floats | None = None
    features: Features | None = None


class Predictor:
    """The worker that takes whole sequences from their files to their probabilities."""

    def __init__(
        self,
        manifest: Manifest,
        folder: Path,
        *,
        keep_frames: bool = False,
        keep_features: bool = False,
        use_gpu: bool = True,
    ) -> None:
        self._judge = Judge(Model(folder, manifest), keep_frames, keep_features)
        wanted = [(voter.member, voter.mirrored) for voter in self._judge.voters]
        self.passes = open_passes(folder, wanted, use_gpu)
        for voter, each in zip(self._judge.voters, self.passes, strict=True):
            if not each.pooled and each.width != len(manifest.labels):
                raise TraplineError(f"{voter.member.network} does not fit the manifest's labels.")
        self._observer = partial(Observer, fill_in_boxes=manifest.crops_by_boxes())
        in_full = self._observer(self.passes)
        self.task_size, self.threads = in_full.task_size, in_full.threads
        log.info("Engine: %s.", "; ".join(sorted({each.engine.name for each in self.passes})))

    def __call__(self, frames: pd.DataFrame, effort: Effort | None = None) -> Arrays:
        count, limit = effort or Effort(len(self.passes))
        return self._judge(frames, self._observer(self.passes[:count])(frames, limit))


def fill_and_clip(manifest: Manifest, probabilities: Floats) -> Floats:
    """Give the priors to sequences with no usable frame, and keep all clear of 0 and 1."""
    probabilities[np.isnan(probabilities[:, 0])] = manifest.priors
    return probabilities.clip(MARGIN, 1 - MARGIN, out=probabilities)


def prediction_work(model: Model, **options: Any) -> Work:
    """The `options` are those of `Predictor`."""
    start = partial(Predictor, model.manifest, **options)
    boxes_from = "motion" if model.manifest.crops_by_boxes() else None
    return Work("Predicting", start, model.folder, model.files(), boxes_from)


def predict_frames(
    model: Model,
    frames: pd.DataFrame,
    runner: Runner = run_here,
    gather: Gather = gather_in_memory,
    **options: bool,
) -> Predictions:
    """Predict every sequence. `runner` says where the work runs, and `gather` where it is kept."""
    manifest = model.manifest
    if manifest.relies_on_boxes() and (unrecorded := frames["boxes"].isna().sum()):
        log.warning(
            "The model learned from a detector's boxes, and %d of %d photos have no record. "
            "%s, but it will do worse.",
            unrecorded,
            len(frames),
            "The finder stands in"
            if all(member.finder for member in manifest.members)
            else "In a burst, motion stands in",
        )
    arrays = gather(prediction_work(model, **options), frames, runner)
    report_unusable(frames["path"], arrays[STATUS])
    return conclude(manifest, frames, arrays)


def conclude(manifest: Manifest, frames: pd.DataFrame, arrays: Arrays) -> Predictions:
    """Finish the workers' results, with the steps that need all sequences at once."""
    firsts = frames.iloc[sequence_edges(frames)[:-1]]
    judged = ~np.isnan(arrays["probabilities"][:, 0])
    if not judged.all():
        names = name_some(firsts["sequence"][~judged])
        log.warning("Given the priors, for want of a usable frame: %s.", names)
    probabilities = fill_and_clip(manifest, arrays["probabilities"])
    if manifest.context != Context():
        unseen, scenes = np.isin(manifest.labels, manifest.unseen_labels), arrays.get("scenes")
        # A sequence that was not judged keeps the priors, and says nothing of the others.
        around = Surroundings(
            firsts[judged],
            None if scenes is None else scenes[judged],
            probabilities[judged],
            np.array(manifest.priors),
            unseen,
        )
        probabilities[judged] = around.sway(manifest.context)
        probabilities = fill_and_clip(manifest, probabilities)
    index = pd.Index(firsts["sequence"], name="seq_id")
    return Predictions(
        frames,
        arrays[STATUS],
        pd.DataFrame(probabilities, index, list(manifest.labels), copy=False),
        judged,
        arrays["unfamiliar"] & judged,
        arrays.get("frame_probabilities"),
        arrays.get("frame_found"),
        Features.from_arrays(arrays) if "crops" in arrays else None,
    )
