"""Fitting the built-in finder to the samples' boxes. `make finder` runs this module."""

import os
from pathlib import Path

import numpy as np
import pandas as pd

from trapline.models.frameworks import import_keras
from trapline.system.console import command_line, log
from trapline_schema.errors import TraplineError
from trapline_train.datasets.dataset import Dataset
from trapline_train.datasets.reading import read_dataset
from trapline_train.finder.boxed_photos import BoxedPhotos, drawn_edges, read_patches
from trapline_train.finder.weights import BUILT_IN, write_heads
from trapline_train.recipes.recipe import FinderSettings, load_recipe

_RECIPES = ("default", "fast")
_FRAMES_PER_BURST = 3


def read_samples(samples: Path, settings: FinderSettings) -> BoxedPhotos:
    """All the samples' photos with boxes, Caltech's first."""
    parts = []
    for name in ("caltech", "serengeti-boxes", "missouri"):
        dataset = read_dataset(samples / name)
        edges = _recorded_edges(dataset) if name == "missouri" else drawn_edges(dataset)
        parts.append(read_patches(dataset, edges, settings))
    return BoxedPhotos(
        pd.concat([part.frames for part in parts], ignore_index=True),
        np.concatenate([part.grids for part in parts]),
        [boxes for part in parts for boxes in part.boxes],
    )


def _recorded_edges(dataset: Dataset) -> pd.Series:
    """Missouri's boxes were drawn by people, though they are in a detector's format."""
    boxed = dataset.frames[dataset.frames["boxes"].map(bool)]
    records = boxed.groupby("sequence").head(_FRAMES_PER_BURST)["boxes"]
    return records.map(
        lambda boxes: np.array([(b.x, b.y, b.x + b.width, b.y + b.height) for b in boxes])
    )


def main() -> None:
    if not os.environ.get("TRAPLINE_SAMPLES"):
        raise TraplineError("Set TRAPLINE_SAMPLES to the sample data; see docs/development.md.")
    import_keras()
    from trapline_train.finder.fitting import fit_head

    heads = {}
    for settings in (load_recipe(name).finder for name in _RECIPES):
        assert settings
        photos = read_samples(Path(os.environ["TRAPLINE_SAMPLES"]), settings)
        log.info("Fitting the finder on %s to %d photos.", settings.backbone, len(photos.boxes))
        heads[settings.backbone] = fit_head(
            photos.grids, photos.boxes, np.arange(len(photos.boxes))
        )
    write_heads(BUILT_IN, heads)
    log.info("Wrote %s.", BUILT_IN)


if __name__ == "__main__":
    with command_line():
        main()
