"""A model in another form: with LiteRT's files where it lacks them, or in another precision."""

import os
import shutil
from dataclasses import replace
from pathlib import Path

from trapline.io.files import atomic_path
from trapline.models.engines import keras_file, litert_file, load_network
from trapline.models.model import MANIFEST, Model
from trapline_schema.manifest import Precision
from trapline_train.storage.cache import cache_folder
from trapline_train.storage.checksums import file_digest, is_vouched_for, write_checksums
from trapline_train.storage.conversion import can_convert, convert, precision_of, with_its_precision
from trapline_train.storage.locks import locked


def has_litert_forms(model: Model) -> bool:
    networks = (name for member in model.manifest.members for name in member.networks)
    return all(litert_file(model.folder, name).exists() for name in networks)


def in_precision(model: Model, precision: Precision | None, folder: Path) -> Model:
    """Lay the model out in the scratch `folder`, with each network in LiteRT's form.

    With no `precision`, each keeps the form that it has, or else gets float32. In int8, that goes
    for the helpers too, as int8 may not suit them.
    """
    folder.mkdir(exist_ok=True)
    files = {path.name: path for path in (model.folder / MANIFEST, *model.files())}
    for member in model.manifest.members:
        for name in member.networks:
            own = litert_file(model.folder, name)
            wanted = precision if name == member.network or precision == "float32" else None
            if own.exists() and (wanted is None or wanted == precision_of(model.folder, name)):
                continue
            files.pop(own.name, None)
            if converted := _converted(keras_file(model.folder, name), wanted or "float32"):
                files[own.name] = converted
    for name, path in files.items():
        if path.exists():
            link_or_copy(path, folder / name)
    members = tuple(with_its_precision(folder, member) for member in model.manifest.members)
    return Model(folder, replace(model.manifest, members=members))


def _converted(network: Path, precision: Precision) -> Path | None:
    """The cached conversion of a Keras file; None where it cannot be made."""
    path = litert_file(cache_folder("conversions", file_digest(network), precision), "network")
    with locked(path.parent):
        if not is_vouched_for(path):
            if not can_convert():
                return None
            with atomic_path(path) as draft:
                draft.write_bytes(convert(load_network(network), precision))
            write_checksums(path.parent, [path])
    return path


def link_or_copy(source: Path, target: Path) -> None:
    try:
        os.link(source, target)
    except OSError:  # It is on another disk, or on one without links.
        shutil.copyfile(source, target)
