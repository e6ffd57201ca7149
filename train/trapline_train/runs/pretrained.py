"""Putting pretrained networks into a run: a frozen backbone, the finder, and the one for names."""

import hashlib
from pathlib import Path
from typing import Any

import numpy as np

from trapline.arrays import Floats
from trapline_train.hub import WEIGHTS
from trapline_train.names.captions import compute_weights_digest, find_file
from trapline_train.recipes.recipe import (
    FINDER,
    NAMES,
    NETWORK,
    FinderSettings,
    NameSettings,
    Recipe,
)
from trapline_train.storage.fingerprints import compute_backbone_digest
from trapline_train.storage.networks import cached_network, copy_network


def add_frozen_backbone(run: Path, recipe: Recipe) -> None:
    def build() -> Any:
        from trapline_train.finetuning.network import build_trunk

        return build_trunk(recipe)

    shape = recipe.view.width, recipe.view.height
    backbone_digest = compute_backbone_digest(recipe.backbone, recipe.view)
    cached = cached_network(recipe.backbone, shape, recipe.weights, build, backbone_digest)
    copy_network(cached, NETWORK, run, NETWORK)


def add_finder(
    run: Path, settings: FinderSettings, head: list[Floats], weights: str | None
) -> None:
    """`weights` are the user's file for the backbone that the `head` reads."""

    def build() -> Any:
        from trapline_train.finder.network import build_finder, build_patches

        return build_finder(build_patches(settings, weights), head)

    digest = hashlib.sha256(b"".join(np.ascontiguousarray(each).data for each in head)).hexdigest()
    name, shape = f"the finder on {settings.backbone}", (settings.width, settings.height, digest)
    backbone_digest = compute_backbone_digest(settings.backbone, settings.view)
    copy_network(cached_network(name, shape, weights, build, backbone_digest), NETWORK, run, FINDER)


def add_names_network(run: Path, settings: NameSettings) -> None:
    """Only SigLIP's image half goes in: the head keeps what its text half said of the labels."""

    def build() -> Any:
        from trapline_train.backbones import find_backbone

        weights = str(find_file(WEIGHTS, settings))
        return find_backbone("siglip").pretrained(settings.side, settings.side, weights)

    shape = settings.side, compute_weights_digest(settings)
    copy_network(
        cached_network("SigLIP, which knows names", shape, None, build), NETWORK, run, NAMES
    )
