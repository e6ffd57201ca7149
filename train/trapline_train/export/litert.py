"""A run as LiteRT, for phones and other small devices."""

import shutil
from pathlib import Path

from trapline.io.files import atomic_path
from trapline.models.model import MANIFEST
from trapline_schema.errors import TraplineError
from trapline_train.storage.forms import has_litert_forms
from trapline_train.storage.locks import claim_folder
from trapline_train.storage.stored_models import model_digest, open_model


def export_for_devices(run: Path, out: Path) -> list[Path]:
    """Write a run's networks as LiteRT, beside the manifest and any head."""
    with open_model(run) as model:
        if not has_litert_forms(model):
            raise TraplineError("Exporting to LiteRT needs KERAS_BACKEND=tensorflow.")
        claim_folder(out / "export.json", {"model": model_digest(model)})
        files = [*(p for p in model.files() if p.suffix != ".keras"), model.folder / MANIFEST]
        for path in files:
            with atomic_path(out / path.name) as draft:
                shutil.copyfile(path, draft)
    return [out / path.name for path in files]
