"""Opening a run or a zip that this release or an earlier one stored."""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from trapline.io.files import atomic_path, parse_versioned, write_json
from trapline.models.heads import StorableHead
from trapline.models.model import FOLDER_IN_ZIP, MANIFEST, Model
from trapline_schema.errors import TraplineError
from trapline_schema.manifest import FORMAT_VERSION, REVIEW_ALL, Manifest
from trapline_schema.settings import parse_settings
from trapline_train.storage.archives import open_archive
from trapline_train.storage.checksums import file_digest, require_intact
from trapline_train.storage.forms import has_litert_forms, in_precision
from trapline_train.storage.scratch import scratch_folder
from trapline_train.storage.zip_edits import require_unedited_code


def write_manifest(folder: Path, manifest: Manifest) -> None:
    write_json(folder / MANIFEST, asdict(manifest))


def read_manifest(source: Path) -> Manifest:
    """Read the manifest of a run, or of a zip without unpacking it."""
    try:
        if source.is_dir():
            text = (source / MANIFEST).read_bytes()
        else:
            with open_archive(source) as archive:
                text = archive.read(f"{FOLDER_IN_ZIP}/{MANIFEST}")
    except (FileNotFoundError, KeyError):
        raise TraplineError(
            f"{source} is neither a finished run nor a zip that trapline packed: it has no "
            f"{MANIFEST}. If its training was cut short, repeat the command to finish it."
        ) from None
    where = source / MANIFEST
    stored = parse_versioned(text, where, FORMAT_VERSION)
    if stored["format_version"] == 1:
        _migrate_from_version_1(stored)
    return parse_settings(Manifest, stored, where)


def _migrate_from_version_1(stored: dict[str, Any]) -> None:
    """Bring a manifest up to version 2, in which two shortcuts give way to the full work."""
    stored["format_version"] = 2
    stored.pop("settle_above", None)  # It skipped a burst's later frames.
    stored["says_unknown"] = False
    stored["context"] = {"neighbours": stored.pop("neighbour_weight", 0.0)}
    if len(stored.get("members", ())) > 1:  # An ensemble's threshold was never measured.
        stored["review_below"] = REVIEW_ALL
    stored["review_empty_below"] = stored.get("review_below", REVIEW_ALL)
    for member in stored.get("members", ()):
        member.pop("redo_below", None)  # It ran int8 first, and float32 where that was unsure.
        member["precision"] = "float32"  # Its other forms were for another engine.


@contextmanager
def open_model(source: Path) -> Iterator[Model]:
    """Open a run or a zip. None of a zip's code is run, so one with edited code is refused."""
    manifest = read_manifest(source)
    with scratch_folder("trapline-model-") as scratch:
        if source.is_dir():
            model = Model(source.resolve(), manifest)
            require_intact(model.files())
        else:
            require_unedited_code(source)
            with open_archive(source) as archive:
                names = [n for n in archive.namelist() if n.startswith(f"{FOLDER_IN_ZIP}/")]
                archive.extractall(scratch, names)
            model = Model(scratch.resolve() / FOLDER_IN_ZIP, manifest)
        if not has_litert_forms(model):
            model = in_precision(model, None, scratch.resolve() / "converted")
        yield model


def model_digest(model: Model) -> str:
    """Name a model by its contents, so that saved results are never mixed with another's."""
    # The stored bytes, since a later release may parse them into more fields.
    digest = hashlib.sha256((model.folder / MANIFEST).read_bytes())
    for member in model.manifest.members:
        digest.update(repr((member.weight, member.mirror_weight, *member.label_order)).encode())
        for path in model.essential_files(member):
            digest.update(file_digest(path).encode())
    return digest.hexdigest()[:16]


def save_network(network: Any, path: Path) -> None:
    with atomic_path(path) as draft:
        network.save(draft)


def save_head(head: StorableHead, path: Path) -> None:
    with atomic_path(path) as draft:
        np.savez(draft, allow_pickle=False, **head.arrays())
