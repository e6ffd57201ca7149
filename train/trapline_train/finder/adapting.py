"""Teaching the finder from the boxes in a user's own data, where that makes it better."""

import zlib

import numpy as np

from trapline.arrays import Floats
from trapline.models.frameworks import import_keras
from trapline.prediction.work import Runner
from trapline.system.console import log
from trapline_train.datasets.dataset import Dataset
from trapline_train.datasets.splits import coarsest_unit, group_numbers, random_groups
from trapline_train.finder.boxed_photos import drawn_edges, read_patches
from trapline_train.finder.weights import read_head
from trapline_train.recipes.recipe import FinderSettings

FEWEST_PHOTOS, _TRIED_FIRST, _MOST_PHOTOS = 100, 60, 2000
# People agree with each other's boxes not much more often than this.
_GOOD_ENOUGH, _SAME_BOX, _CHECKED_SHARE = 0.8, 0.5, 0.25


def finder_head_for(
    dataset: Dataset, settings: FinderSettings, backbone_weights: str | None, runner: Runner
) -> list[Floats]:
    """The finder's weights: refitted if that helps at held-out cameras, else as they came."""
    weights, edges = read_head(settings), drawn_edges(dataset)
    if not settings.learn or len(edges) < FEWEST_PHOTOS:
        return weights
    import_keras()
    from trapline_train.finder.fitting import best_overlaps, fit_head

    # Ordered by a hash of the id, so that folds and repeats ask about nearly the same photos.
    order = dataset.frames["id"][edges.index].map(_scrambled).sort_values().index
    few = read_patches(dataset, edges[order[:_TRIED_FIRST]], settings, backbone_weights, runner)
    rows = np.arange(len(few.boxes))
    if (
        share := np.mean(best_overlaps(weights, few.grids, few.boxes, rows) > _SAME_BOX)
    ) >= _GOOD_ENOUGH:
        log.info("The finder already agrees with %.0f%% of the boxes that it tried.", 100 * share)
        return weights
    photos = read_patches(
        dataset, edges[order[:_MOST_PHOTOS].sort_values()], settings, backbone_weights, runner
    )
    groups = group_numbers(photos.frames, coarsest_unit(photos.frames, 4))
    sizes = np.bincount(groups)
    checked = random_groups(sizes < sizes.sum() / 2, sizes, int(_CHECKED_SHARE * sizes.sum()))[
        groups
    ]
    if checked.all() or not checked.any():
        return weights
    refitted = fit_head(photos.grids, photos.boxes, np.flatnonzero(~checked), weights)
    before, after = (
        np.mean(
            best_overlaps(each, photos.grids, photos.boxes, np.flatnonzero(checked)) > _SAME_BOX
        )
        for each in (weights, refitted)
    )
    log.info(
        "The finder agrees with %.0f%% of held-out boxes, and with %.0f%% after learning from the "
        "others. The better one is kept.",
        100 * before,
        100 * after,
    )
    return refitted if after > before else weights


def _scrambled(id: str) -> int:
    return zlib.crc32(id.encode(errors="replace"))
