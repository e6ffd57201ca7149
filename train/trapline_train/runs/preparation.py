"""Putting a run's network in its folder: a frozen one, a fine-tuned one or another run's."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from trapline.arrays import Indices
from trapline.data.frames import sequence_edges
from trapline.models.engines import keras_file, load_network
from trapline.models.frameworks import import_keras
from trapline.system.console import log
from trapline_schema.errors import TraplineError, name_some
from trapline_schema.settings import parse_settings
from trapline_train.datasets.splits import Split, split_for_validation
from trapline_train.finder.adapting import finder_head_for
from trapline_train.finder.locating import locate_animals
from trapline_train.finetuning.tiles import Cache, Originals, Tiles
from trapline_train.recipes.recipe import (
    FINDER,
    NETWORK,
    FinderSettings,
    Recipe,
    is_custom_backbone,
)
from trapline_train.runs.adaptation import log_crop_source
from trapline_train.runs.pretrained import add_finder, add_frozen_backbone, add_names_network
from trapline_train.runs.request import Request
from trapline_train.storage import run_folder
from trapline_train.storage.checksums import require_intact
from trapline_train.storage.conversion import add_litert_form
from trapline_train.storage.networks import copy_network
from trapline_train.storage.stored_models import read_manifest, save_network


def prepare_network(request: Request, pictures: Indices) -> tuple[Recipe, Split | None]:
    """Put the network in the run. Return its recipe, and its split if it is fine-tuned."""
    recipe, out = request.recipe, request.out
    if request.on_top_of:
        return _borrow_network(request, request.on_top_of)
    if is_custom_backbone(recipe.backbone) and not run_folder.has_training_state(out):
        import_keras()
        from trapline_train.backbones import find_backbone

        find_backbone(recipe.backbone).validate_weight_source(recipe.weights)
    log_crop_source(recipe, request.dataset.frames)
    _add_helpers(request)
    if not recipe.training.epochs:
        add_frozen_backbone(out, recipe)
        return recipe, None
    dataset = request.dataset
    split = split_for_validation(dataset, request.seed, recipe.training.validation_frames)
    # A copy of a training photo would flatter the validation.
    unseen = split.validation & ~np.isin(pictures, pictures[split.training])
    if unseen.any() and (copies := split.validation & ~unseen).any():
        log.warning(
            "Left out of validation, as duplicates of the same picture in training: %s.",
            name_some(dataset.frames["id"][copies]),
        )
        edges = sequence_edges(dataset.frames)
        whole = np.repeat(np.logical_and.reduceat(unseen, edges[:-1]), np.diff(edges))
        split = replace(split, validation=whole if whole.any() else split.validation)
    log.info(
        "Training on %d photos, less any that cannot be read. Validation has %d photos: %s.",
        split.training.sum(),
        split.validation.sum(),
        split.method,
    )
    if not keras_file(out, NETWORK).exists():
        import_keras()
        from trapline_train.finetuning.loop import FineTuning

        (out / run_folder.SCRATCH).mkdir(exist_ok=True)
        frames, runner = dataset.frames, request.machines.runner
        if finder := recipe.member().finder:
            frames = locate_animals(out, finder, dataset.source, frames, runner)
        tiles: Tiles = Originals(frames, recipe.view)
        if recipe.training.epochs > 1 or recipe.view.kind == "subjects":
            tiles = cache = Cache(out / run_folder.SCRATCH / "crops.bin", recipe.view)
            cache.fill(frames, runner)
        request.machines.fine_tune(FineTuning(dataset, split, tiles, recipe, request.seed, out))
    if recipe.head:  # Without one, its precision is chosen on the validation data.
        add_litert_form(out, NETWORK)
    return recipe, split


def _add_helpers(request: Request) -> None:
    recipe, out = request.recipe, request.out
    if recipe.names:
        add_names_network(out, recipe.names)
    # A training that is resumed has cut its crops by the finder that it has.
    if recipe.finder and not (out / run_folder.SCRATCH).exists():
        weights, runner = recipe.finder_backbone_weights, request.machines.runner
        head = finder_head_for(request.dataset, recipe.finder, weights, runner)
        add_finder(out, recipe.finder, head, weights)


def _borrow_network(request: Request, base: Path) -> tuple[Recipe, Split]:
    member = read_manifest(base).members[0]
    require_intact([keras_file(base, member.network)])
    sample = run_folder.read_sample(run_folder.run_of(base.resolve()) / run_folder.VALIDATION)
    unlearned = request.dataset.frames["sequence"].isin(sample.frames["sequence"]).to_numpy()
    if not unlearned.any():
        raise TraplineError(f"The validation data of {base} is not in {request.dataset.source}.")
    if not keras_file(request.out, NETWORK).exists():
        network = load_network(keras_file(base, member.network))
        from trapline_train.finetuning.network import TRUNK

        trunk = network if member.head else network.get_layer(TRUNK)
        save_network(trunk, keras_file(request.out, NETWORK))
    add_litert_form(request.out, NETWORK)
    made_by = read_manifest(base).trained_on[-1].recipe
    # The network must go on seeing what it learned from, so it keeps its own finder or none.
    finder = member.finder and parse_settings(FinderSettings, made_by["finder"], base)
    if member.finder:
        copy_network(base, member.finder.network, request.out, FINDER)
    changes = {"backbone": made_by["backbone"], "view": member.view, "finder": finder}
    return replace(request.recipe, names=None, **changes), Split(~unlearned, unlearned, "")
