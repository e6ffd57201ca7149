"""Photos with boxes that people drew, as the patches and edges that a finder is fitted to."""

from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from trapline.arrays import Floats
from trapline.imaging.photos import load_photo
from trapline.imaging.views import subject_tile
from trapline.models.engines import open_engine
from trapline.prediction.work import STATUS, TEXT, Arrays, Runner, Work, is_usable, run_here
from trapline.system.hardware import cpu_count
from trapline_schema.manifest import View
from trapline_train.datasets.dataset import Dataset
from trapline_train.recipes.recipe import NETWORK, FinderSettings
from trapline_train.storage.cache import cache_folder
from trapline_train.storage.fingerprints import compute_backbone_digest
from trapline_train.storage.networks import cached_network, network_files
from trapline_train.storage.saved_results import gather_saved


@dataclass(frozen=True)
class BoxedPhotos:
    """For each of `frames`, its grid of patches and its boxes' left, top, right and bottom."""

    frames: pd.DataFrame
    grids: Floats
    boxes: list[Floats]


def drawn_edges(dataset: Dataset) -> pd.Series:
    """The boxes of each frame that has any, under its row number."""
    drawn = dataset.drawn_boxes
    if drawn is None:
        return pd.Series(dtype=object)
    edges = np.column_stack(
        [drawn["x"], drawn["y"], drawn["x"] + drawn["width"], drawn["y"] + drawn["height"]]
    )
    by_id = {id: edges[rows] for id, rows in drawn.groupby("id").indices.items()}
    ids = dataset.frames["id"][dataset.frames["id"].isin(by_id)]
    return pd.Series([by_id[id] for id in ids], ids.index, object)


def read_patches(
    dataset: Dataset,
    edges: pd.Series,
    settings: FinderSettings,
    backbone_weights: str | None = None,
    runner: Runner = run_here,
) -> BoxedPhotos:
    """Show the backbone the frames that have `edges`. What it says is kept in the cache."""

    def build() -> object:
        from trapline_train.finder.network import build_patches

        return build_patches(settings, backbone_weights)

    name = f"the patches of {settings.backbone}"
    shape = settings.width, settings.height
    backbone_digest = compute_backbone_digest(settings.backbone, settings.view)
    folder = cached_network(name, shape, backbone_weights, build, backbone_digest)
    frames = dataset.frames.loc[edges.index].reset_index(drop=True)
    start, files = partial(_Reader, settings.view), tuple(network_files(folder, NETWORK))
    work = Work("Reading boxed photos", start, folder, files)
    store = cache_folder("patches", folder.name, str(dataset.source))
    arrays = gather_saved(store, work, frames.assign(sequence=frames["id"]), runner)
    usable = is_usable(arrays[STATUS])
    return BoxedPhotos(frames[usable], arrays["frame_patches"][usable], edges[usable].tolist())


class _Reader:
    def __init__(self, view: View, folder: Path) -> None:
        self._view, self._engine = view, open_engine(folder, NETWORK)
        self.task_size, self.threads = max(self._engine.batch_size, 4), cpu_count()

    def __call__(self, frames: pd.DataFrame) -> Arrays:
        view = self._view
        photos = [
            load_photo(path, lambda size: view.width / min(size), position)
            for path, position in zip(frames["path"], frames["position"], strict=True)
        ]
        patches = np.zeros((len(photos), *self._engine.shapes[1]), np.float16)
        if usable := [at for at, photo in enumerate(photos) if photo.image]:
            tiles = [subject_tile(view, photos[at], None) for at in usable]
            patches[usable] = self._engine(np.stack(tiles))[1]
        statuses = np.array([photo.verdict for photo in photos], TEXT)
        return {STATUS: statuses, "frame_patches": patches}
