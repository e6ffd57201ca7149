"""From what the networks saw of some sequences to their probabilities: heads, then averaging."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from trapline.arrays import Flags, Floats, Indices
from trapline.data.frames import sequence_edges
from trapline.data.labels import EMPTY
from trapline.imaging.finding import pack_boxes
from trapline.models.head_files import load_head
from trapline.models.heads import Head
from trapline.models.model import Model
from trapline.prediction.averaging import average
from trapline.prediction.observer import Observations
from trapline.prediction.work import STATUS, Arrays, is_usable
from trapline_schema.manifest import Manifest, Member


class Voter(NamedTuple):
    """A member of a model, plain or mirrored, with its share of the average."""

    member: Member
    mirrored: bool
    weight: float
    head: Head | None


class Judge:
    """Turns observations into probabilities, by a model's heads and weights.

    `voters` are the heaviest first. With `keep_frames`, each frame's probabilities are kept, and
    with `keep_features` what the first head was given.
    """

    def __init__(
        self, model: Model, keep_frames: bool = False, keep_features: bool = False
    ) -> None:
        self._manifest, self._keep_features = model.manifest, keep_features
        self._keep_frames = keep_frames or model.manifest.labels_by != "sequence"
        voters = []
        for member in model.manifest.members:
            head = load_head(model.head_file(member)) if member.head else None
            voters.append(Voter(member, False, member.weight, head))
            voters.append(Voter(member, True, member.mirror_weight, head))
        weighted = (voter for voter in voters if voter.weight)
        self.voters = sorted(weighted, key=lambda voter: (-voter.weight, voter.mirrored))

    def __call__(self, frames: pd.DataFrame, seen: Observations) -> Arrays:
        """Judge some whole sequences.

        `seen` has a pass for each voter, or only for the first few where time is short.
        """
        manifest, edges = self._manifest, sequence_edges(frames)
        voters = self.voters[: len(seen.frames) + len(seen.bursts)]
        by_frame, by_burst = iter(seen.frames), iter(seen.bursts)
        unfamiliar = np.zeros(len(edges) - 1, bool)
        outputs = []
        for member, _, _, head in voters:
            if head:
                verdicts = head(next(by_burst))
                unfamiliar |= verdicts.unfamiliar
                output = np.repeat(verdicts.probabilities, np.diff(edges), axis=0)
            else:
                output = next(by_frame)
            output = output[:, member.label_order] if member.label_order else output
            if member.view.kind == "square" and not member.finder:
                _doubt_empty(manifest, output, never_searched(manifest, frames, seen.statuses))
            outputs.append(output)
        weights = np.array([voter.weight for voter in voters])
        of_frames, of_sequences = combine(manifest, np.stack(outputs), weights, edges)
        arrays = {STATUS: seen.statuses, "probabilities": of_sequences, "unfamiliar": unfamiliar}
        if manifest.context.neighbours:
            arrays["scenes"] = seen.scenes.astype(np.float16)
        if (found := seen.found) is not None or any(each.finder for each in manifest.members):
            # Every task gives the same arrays, even one that had no time for the finder's pass.
            arrays["frame_found"] = (
                np.stack([pack_boxes(())] * len(frames)) if found is None else found
            )
        if self._keep_features and seen.bursts:
            features = seen.bursts[0]
            arrays |= features._replace(captioned=features.captioned[:, :0]).arrays()
        if self._keep_frames:
            arrays["frame_probabilities"] = of_frames
        return arrays


def never_searched(manifest: Manifest, frames: pd.DataFrame, statuses: NDArray[Any]) -> Flags:
    """Mark the photos that needed a box, and had neither a record nor a second frame for motion."""
    if not manifest.crops_by_boxes():
        return np.zeros(len(frames), bool)
    edges = sequence_edges(frames)
    alone = np.add.reduceat(is_usable(statuses).astype(int), edges[:-1]) < 2
    return np.asarray(np.repeat(alone, np.diff(edges)) & frames["boxes"].isna().to_numpy())


def _doubt_empty(manifest: Manifest, probabilities: Floats, rows: Flags) -> None:
    """Share out `empty` by the priors, for photos in which nothing was looked for.

    In training, only empty photos came without a box. Here `empty` means "I cannot tell".
    """
    if rows.any() and EMPTY in manifest.labels:
        empty = manifest.labels.index(EMPTY)
        doubt = probabilities[rows, empty]
        probabilities[rows, empty] = 0
        probabilities[rows] = (probabilities[rows] + np.outer(doubt, manifest.priors)).clip(max=1)


def combine(
    manifest: Manifest, outputs: Floats, weights: Floats, edges: Indices
) -> tuple[Floats, Floats]:
    """Average (pass, frame, label) across passes, and that across each sequence's frames."""
    empty = manifest.labels.index(EMPTY) if EMPTY in manifest.labels else None
    shares = weights[:, None] * ~np.isnan(outputs[:, :, 0])
    (frames,) = average(outputs, shares, np.zeros(1, np.intp), manifest.average_passes, empty)
    usable = (~np.isnan(frames[:, 0])).astype(np.float32)
    sequences = average(frames, usable, edges[:-1], manifest.average_frames, empty)
    return frames.astype(np.float32), sequences.astype(np.float32)
