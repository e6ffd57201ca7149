"""The ablation table: each model, each with its mirror, and their ensembles."""

import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, get_args

import numpy as np
import pandas as pd

from trapline.arrays import Floats
from trapline.data.frames import sequence_edges
from trapline.data.labels import label_key
from trapline.models.model import Model
from trapline.prediction.judge import combine
from trapline.prediction.pipeline import conclude, fill_and_clip, prediction_work
from trapline.prediction.template import UNSEEN_LABEL_PROBABILITY
from trapline.prediction.work import STATUS, Arrays, Work, report_unusable, run_worker
from trapline_schema.errors import TraplineError
from trapline_schema.manifest import Averaging, Manifest
from trapline_train.datasets.copies import Pictures
from trapline_train.datasets.dataset import Dataset
from trapline_train.evaluation.metrics import row_losses, score
from trapline_train.experiments.ranking import best_weights, metric_of, paired, with_ranks
from trapline_train.runs.assembly import shared_validation
from trapline_train.runs.ensemble import Blend, Part, in_order, require_same_labels
from trapline_train.storage import run_folder
from trapline_train.storage.cache import cache_folder
from trapline_train.storage.saved_results import gather_saved
from trapline_train.storage.stored_models import model_digest, read_manifest


@dataclass(frozen=True)
class Passes:
    """Each run's plain pass, then its mirrored one, on `data`."""

    data: Dataset
    outputs: list[Arrays]

    def probabilities(self, manifest: Manifest, weights: Floats) -> Floats:
        used = np.flatnonzero(weights)
        stacked = np.stack([self.outputs[at]["frame_probabilities"] for at in used])
        return combine(manifest, stacked, weights[used], sequence_edges(self.data.frames))[1]

    def images_per_second(self, weights: Floats) -> float:
        """The speed of these passes: a lower bound, as the zip decodes once for all of them."""
        seconds = sum(self.outputs[at]["frame_seconds"].sum() for at in np.flatnonzero(weights))
        return float(len(self.data.frames) / seconds)


def unseen_part(dataset: Dataset, manifests: Sequence[Manifest]) -> Dataset:
    """The sequences at seasons and locations that no run was trained on."""
    firsts = dataset.frames[["season", "location"]]
    trained = {cell for manifest in manifests for cell in manifest.trained_cells()}
    seen = pd.MultiIndex.from_frame(firsts).isin(trained)
    edges = sequence_edges(dataset.frames)
    unseen = np.repeat(~np.logical_or.reduceat(seen, edges[:-1]), np.diff(edges))
    if not unseen.any():
        raise TraplineError(
            "These runs were trained on all of that data. Give each the same --holdout-season."
        )
    Pictures(dataset.frames).warn_of_copies(unseen)
    return dataset.subset(unseen)


def _timed(work: Work, frames: pd.DataFrame) -> Iterator[Arrays]:
    results, before = run_worker(work.start(work.folder), frames), time.monotonic()
    for result in results:
        count, now = len(result[STATUS]), time.monotonic()
        yield result | {"frame_seconds": np.full(count, (now - before) / count)}
        before = now


def run_passes(parts: Sequence[Part], data: Dataset, for_validation: bool = False) -> Passes:
    outputs = []
    for part in parts:
        manifest = in_order(read_manifest(part.folder), data.labels)
        member = manifest.members[0]
        if member.head and for_validation:
            member = replace(member, head=run_folder.VALIDATION_HEAD)
        for mirrored in (0, 1):
            one = replace(member, weight=1 - mirrored, mirror_weight=mirrored)
            model = Model(part.folder, replace(manifest, members=(one,)))
            store = cache_folder("predictions", model_digest(model), str(data.source))
            title = f"Predicting with {part.folder}{', mirrored' if mirrored else ''}"
            work = replace(prediction_work(model, keep_frames=True), title=title)
            outputs.append(gather_saved(store, work, data.frames, _timed))
            report_unusable(data.frames["path"], outputs[-1][STATUS])
    return Passes(data, outputs)


def fit_weights(parts: Sequence[Part], average_frames: Averaging | None) -> list[Part]:
    """Find the weights that do best on the sequences that every run set aside for validation."""
    manifest = Blend([Part(part.folder) for part in parts], "mean", average_frames).merged(
        [read_manifest(part.folder) for part in parts]
    )
    passes = run_passes(parts, shared_validation(parts), for_validation=True)
    truth = passes.data.sequence_labels().to_numpy()

    def losses(weights: Floats) -> Floats:
        chances = fill_and_clip(manifest, passes.probabilities(manifest, weights))
        return row_losses(truth, chances, passes.data.leaderboard)

    pairs = best_weights(losses, 2 * len(parts)).reshape(-1, 2).tolist()
    return [Part(part.folder, *pair) for part, pair in zip(parts, pairs, strict=True)]


def ablation(
    parts: Sequence[Part], data: Dataset, average_frames: Averaging | None
) -> list[dict[str, Any]]:
    """Score each run, each with its mirror, and their ensembles.

    A mirrored row is compared with its model, and any other with the first model.
    """
    manifests = [read_manifest(part.folder) for part in parts]
    require_same_labels(parts, manifests)
    labels = manifests[0].labels
    # A species that only the held-out data has is scored as the zip would answer for it.
    keys = set(map(label_key, labels))
    unheard_of = [label for label in data.labels if label_key(label) not in keys]
    data = data.with_labels([*labels, *unheard_of])
    truth = data.sequence_labels()
    data = replace(data, labels=labels, targets=data.targets[:, : len(labels)])
    manifests = [in_order(manifest, data.labels) for manifest in manifests]
    passes = run_passes(parts, data)
    rows: list[dict[str, Any]] = []
    losses: list[Floats] = []

    def add(name: str, manifest: Manifest, weights: Floats, against: int) -> None:
        used = [passes.outputs[at] for at in np.flatnonzero(weights)]
        arrays = {name: each for one in used for name, each in one.items()}
        arrays |= {"probabilities": passes.probabilities(manifest, weights)}
        chances = conclude(manifest, data.frames, arrays).sequences.to_numpy()
        chances = np.pad(
            chances, [(0, 0), (0, len(unheard_of))], constant_values=UNSEEN_LABEL_PROBABILITY
        )
        losses.append(row_losses(truth.to_numpy(), chances, data.leaderboard))
        row = {"name": name, **score(truth, chances)}
        row["images_per_second"] = passes.images_per_second(weights)
        if rows:
            row |= paired(losses[-1] - losses[against], rows[against]["name"])
        rows.append(row)

    alone = np.eye(2 * len(parts))
    for at, (part, manifest) in enumerate(zip(parts, manifests, strict=True)):
        manifest = replace(manifest, average_frames=average_frames or manifest.average_frames)
        add(str(part.folder), manifest, alone[2 * at], 0)
        add(f"{part.folder} + mirror", manifest, alone[2 * at] + alone[2 * at + 1], 2 * at)
    weights = np.array([(part.weight, part.mirror_weight) for part in parts]).ravel()
    kept = [at for at, part in enumerate(parts) if part.weight or part.mirror_weight]
    for how in get_args(Averaging):
        blend = Blend([parts[at] for at in kept], how, average_frames)
        manifest = blend.merged([manifests[at] for at in kept])
        add(f"ensemble, {how}", manifest, weights, 0)
    return with_ranks(rows, metric_of(data))
