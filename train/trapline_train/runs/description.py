"""Describing a run: what it depends on, and its manifest."""

import importlib.metadata
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from trapline.data.frames import sequence_edges
from trapline.models.engines import keras_file
from trapline_schema.errors import TraplineError, name_some
from trapline_schema.manifest import Manifest, Provenance
from trapline_train.datasets.dataset import Dataset, frames_digest, learn_bursts, placement_digest
from trapline_train.names.captions import compute_weights_digest
from trapline_train.recipes.recipe import NETWORK, Recipe
from trapline_train.runs.request import Request
from trapline_train.storage.checksums import file_digest
from trapline_train.storage.fingerprints import compute_backbone_digest
from trapline_train.storage.stored_models import read_manifest

SOURCE_DIGESTS = "source digests"


def build_recipe_identity(recipe: Recipe) -> dict[str, object]:
    """Return the recipe's settings, and digests of the code and files that they refer to."""
    digests = {
        "backbone": compute_backbone_digest(recipe.backbone, recipe.view),
        "weights": _hash_file("weights", recipe.weights),
    }
    if finder := recipe.finder:
        digests["finder.backbone"] = compute_backbone_digest(finder.backbone, finder.view)
        digests["finder.weights"] = _hash_file("finder.weights", finder.weights)
    if recipe.names:
        digests["names.weights"] = compute_weights_digest(recipe.names)
    return {"recipe": recipe.to_dict(), SOURCE_DIGESTS: digests}


def _hash_file(key: str, path: str | None) -> str | None:
    if path is None:
        return None
    if not Path(path).is_file():
        raise TraplineError(f"{key} must be the path of a file, not {path!r}.")
    return file_digest(Path(path))


def run_identity(request: Request) -> dict[str, object]:
    """What a run depends on. After a change, it is neither resumed nor called finished."""
    dataset, base = request.dataset, request.on_top_of
    return build_recipe_identity(request.recipe) | {
        "data": [frames_digest(dataset.frames, dataset.targets), dataset.labels],
        "cameras or times": placement_digest(dataset.frames),
        "seed": request.seed,
        "base": base and file_digest(keras_file(base, NETWORK)),
    }


def base_provenance(request: Request) -> tuple[Provenance, ...]:
    if not request.on_top_of:
        return ()
    if not request.recipe.head or request.recipe.training.epochs:
        raise TraplineError(
            "--on-top-of needs a recipe with a [head] and no epochs, as the default."
        )
    base = read_manifest(request.on_top_of)
    cells = base.trained_cells()
    seasons, locations = {season for season, _ in cells}, {location for _, location in cells}
    if seen := seasons & {*request.holdout_seasons} | locations & {*request.holdout_locations}:
        raise TraplineError(f"{request.on_top_of} was trained on {name_some(sorted(seen))}.")
    return base.trained_on


def describe_model(dataset: Dataset, recipe: Recipe) -> Manifest:
    return Manifest(
        labels=dataset.labels,
        priors=tuple(dataset.priors().tolist()),
        multi_label=dataset.multi_label,
        members=(recipe.member(),),
        unseen_labels=tuple(np.array(dataset.labels)[~dataset.targets.any(axis=0)].tolist()),
        category_ids=dataset.category_ids,
        average_frames=recipe.average_frames,
        labels_by=recipe.labels_by,
        bursts=learn_bursts(dataset.frames),
    )


def draft_manifest(
    request: Request, recipe: Recipe, validation: str, inherited: tuple[Provenance, ...]
) -> Manifest:
    dataset = request.dataset
    provenance = Provenance(
        recipe=public_recipe(recipe),
        data=dataset.source.name,
        frames=len(dataset.frames),
        sequences=len(sequence_edges(dataset.frames)) - 1,
        locations_by_season=dataset.locations_by_season(),
        held_out=", ".join(request.holdout_seasons + request.holdout_locations),
        validation=validation,
        with_detections=bool(dataset.frames["boxes"].notna().any()),
    )
    origins = (*inherited, provenance)
    return replace(
        describe_model(dataset, recipe), trained_on=origins, versions=installed_versions()
    )


def public_recipe(recipe: Recipe) -> dict[str, Any]:
    """The recipe as a manifest records it, which goes into zips: without the user's folders."""
    settings = recipe.to_dict()
    for section in (settings, settings["finder"], settings["names"]):
        if section and section["weights"]:
            section["weights"] = Path(section["weights"]).name
    return settings


def installed_versions() -> dict[str, str]:
    return {
        package.name: package.version
        for name in ("trapline", "keras", "tensorflow", "ai-edge-litert", "pillow")
        for package in importlib.metadata.distributions(name=name)
    }
