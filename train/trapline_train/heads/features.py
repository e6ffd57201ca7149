"""Features of every burst, computed once and kept in the user's cache."""

from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from trapline.arrays import Indices
from trapline.data.frames import sequence_edges
from trapline.models.heads import Features
from trapline.models.model import Model
from trapline.prediction.judge import Judge
from trapline.prediction.observer import Observations, Observer
from trapline.prediction.passes import open_passes
from trapline.prediction.work import STATUS, Arrays, Gather, Runner, Work, report_unusable
from trapline_schema.manifest import Helper, Member
from trapline_train.datasets.dataset import Dataset
from trapline_train.datasets.splits import random_groups
from trapline_train.storage.cache import cache_folder
from trapline_train.storage.checksums import file_digest
from trapline_train.storage.networks import network_files
from trapline_train.storage.saved_results import gather_saved

_MOST_WITHOUT_RECORDS = 2000


class Extractor:
    """The worker that computes features. They are stored in half precision."""

    def __init__(self, member: Member, folder: Path) -> None:
        self._observer = Observer(open_passes(folder, [(member, False)]))
        self.task_size, self.threads = self._observer.task_size, self._observer.threads

    def __call__(self, frames: pd.DataFrame) -> Arrays:
        seen = self._observer(frames)
        arrays: Arrays = {"scenes": seen.scenes.astype(np.float16), STATUS: seen.statuses}
        arrays |= seen.bursts[0].arrays()
        return arrays if seen.found is None else arrays | {"frame_found": seen.found}


def extract(
    run: Path, member: Member, source: Path, frames: pd.DataFrame, runner: Runner
) -> Arrays:
    """The features of each sequence of `frames`, by the networks in the folder `run`."""
    networks = [Helper(member.network, member.view), *member.helpers]
    files = tuple(path for name in member.networks for path in network_files(run, name))
    # The last form of each is the one that a CPU runs, and is far quicker to read.
    identity = [(file_digest(network_files(run, n.network)[-1]), n.view) for n in networks]
    work = Work("Extracting features", partial(Extractor, member), run, files)
    arrays = gather_saved(cache_folder("features", identity, str(source)), work, frames, runner)
    report_unusable(frames["path"], arrays[STATUS])
    return arrays


def from_saved_features(model: Model, source: Path) -> Gather:
    """Predict with a run that has a head, without showing its network what it has seen before."""

    def gather(_: Work, frames: pd.DataFrame, runner: Runner) -> Arrays:
        (member,) = model.manifest.members
        arrays = extract(model.folder, member, source, frames, runner)
        seen = Observations(
            arrays[STATUS],
            arrays["scenes"],
            [],
            [Features.from_arrays(arrays)],
            arrays.get("frame_found"),
        )
        return Judge(model)(frames, seen)

    return gather


def extract_without_records(
    run: Path, member: Member, dataset: Dataset, runner: Runner
) -> tuple[Features, Indices] | None:
    """For sequences that a detector saw: their features by the finder alone, and their rows."""
    edges = sequence_edges(dataset.frames)
    recorded = np.logical_or.reduceat(dataset.frames["boxes"].notna().to_numpy(), edges[:-1])
    if not (member.finder and recorded.any()):
        return None
    chosen = random_groups(recorded, np.ones(len(recorded), np.intp), _MOST_WITHOUT_RECORDS)
    frames = dataset.subset(np.repeat(chosen, np.diff(edges))).frames.assign(boxes=None)
    return Features.from_arrays(
        extract(run, member, dataset.source, frames, runner)
    ), np.flatnonzero(chosen)
