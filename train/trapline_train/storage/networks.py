"""Networks that are made from pretrained weights alone: built once, and kept in the cache."""

import shutil
from collections.abc import Callable
from pathlib import Path
from typing import Any

from trapline.io.files import atomic_path
from trapline.models.engines import keras_file, litert_file
from trapline.models.frameworks import import_keras
from trapline.system.console import log
from trapline_train.recipes.recipe import NETWORK
from trapline_train.storage.cache import cache_folder
from trapline_train.storage.checksums import file_digest, is_vouched_for, write_checksums
from trapline_train.storage.conversion import add_litert_form
from trapline_train.storage.locks import locked
from trapline_train.storage.stored_models import save_network


def network_files(folder: Path, name: str) -> list[Path]:
    return [keras_file(folder, name), *filter(Path.exists, [litert_file(folder, name)])]


def cached_network(
    name: str,
    shape: object,
    weights: str | None,
    build: Callable[[], Any],
    backbone_digest: str | None = None,
) -> Path:
    """The folder of a network, which is built the first time or if damaged.

    The cache key is its `name` and `shape`, the contents of the user's `weights` file, and the
    `backbone_digest` of a user-defined backbone.
    """
    key = name, shape, weights and file_digest(Path(weights))
    folder = cache_folder("networks", *key, *filter(None, [backbone_digest]))
    with locked(folder):
        if not all(map(is_vouched_for, network_files(folder, NETWORK))):
            for path in folder.glob("[!.]*"):
                path.unlink()
        if not litert_file(folder, NETWORK).exists():
            import_keras()
            network = None
            if not keras_file(folder, NETWORK).exists():
                log.info("Preparing %s.", name)
                save_network(network := build(), keras_file(folder, NETWORK))
            add_litert_form(folder, NETWORK, network=network)
            write_checksums(folder, network_files(folder, NETWORK))
    return folder


def copy_network(folder: Path, name: str, target: Path, new_name: str) -> None:
    """Copy a network, in each form that it has, to another folder and name."""
    for path in network_files(folder, name):
        with atomic_path(target / (new_name + path.name.removeprefix(name))) as draft:
            shutil.copyfile(path, draft)
