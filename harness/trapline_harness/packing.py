"""Making the submission zip. The same runs and options always give the same bytes."""

import shutil
import zipfile
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from trapline.io.files import atomic_path
from trapline.models.model import FOLDER_IN_ZIP, MANIFEST, Model
from trapline.system.console import log
from trapline_harness.bundled_library import get_library_files
from trapline_harness.summaries import describe_training
from trapline_harness.zip_code import zip_code
from trapline_harness.zip_size import check_zip_size, format_size
from trapline_schema.manifest import Precision
from trapline_train.export.precision import choose_precision
from trapline_train.runs.assembly import assemble, with_measured_thresholds
from trapline_train.runs.ensemble import Blend, require_same_labels
from trapline_train.storage import run_folder
from trapline_train.storage.checksums import require_intact
from trapline_train.storage.forms import has_litert_forms, in_precision
from trapline_train.storage.scratch import scratch_folder
from trapline_train.storage.stored_models import read_manifest, write_manifest
from trapline_train.storage.zip_edits import DIGEST_RECORD, write_digest_record


@dataclass(frozen=True)
class Packing:
    """What a zip is made for."""

    precision: Precision | Literal["auto"]
    time_limit: float
    processor: str
    max_size: int | None = None


def pack_runs(blend: Blend, out: Path, packing: Packing) -> list[str]:
    """Pack runs into one zip. Returns what the user should know of it, a line each."""
    require_same_labels(blend.parts, [read_manifest(part.folder) for part in blend.parts])
    entries = zip_code() | get_library_files(packing.processor)
    out.parent.mkdir(parents=True, exist_ok=True)
    with scratch_folder(".pack-", out.parent) as stage:
        models, lines = [], []
        for number, part in enumerate(blend.parts):
            (scratch := stage / str(number)).mkdir()
            model, reason = _in_its_precision(part.folder, packing, scratch)
            models.append(model)
            precision = model.manifest.members[0].precision
            lines.append(f"Precision of {part.folder}: {precision}, {reason.rstrip('.')}.")
        model = assemble(blend, models, stage / FOLDER_IN_ZIP)
        manifest = with_measured_thresholds(model, blend.parts) if models[1:] else model.manifest
        write_manifest(model.folder, replace(manifest, time_limit_seconds=packing.time_limit))
        if not has_litert_forms(model):
            log.warning("This zip is slow, and needs Keras 3. Pack with KERAS_BACKEND=tensorflow.")
        for path in (model.folder / MANIFEST, *model.files()):
            entries[f"{FOLDER_IN_ZIP}/{path.name}"] = path
        write_digest_record(stage / DIGEST_RECORD, entries)
        entries[DIGEST_RECORD] = stage / DIGEST_RECORD
        # Written in the scratch folder, so that a killed pack leaves nothing anywhere else.
        _write_zip(stage / "packed.zip", entries)
        check_zip_size(stage / "packed.zip", packing.max_size)
        (stage / "packed.zip").replace(out)
    return [
        *lines,
        f"Packed {out} ({format_size(out.stat().st_size)}), for Linux on {packing.processor}.",
        describe_training(model.manifest),
    ]


def _in_its_precision(folder: Path, packing: Packing, scratch: Path) -> tuple[Model, str]:
    """A run or checkpoint in the form that is to be packed, and the reason for that form."""
    model = Model(folder, read_manifest(folder))
    require_intact(model.files())
    if packing.precision != "auto":
        return in_precision(model, packing.precision, scratch), "as asked"
    if has_litert_forms(model):
        return model, "in which it was validated"
    (member,) = model.manifest.members
    validation = run_folder.run_of(folder.resolve()) / run_folder.VALIDATION
    if not validation.exists():
        return in_precision(model, "float32", scratch), "as it has no validation data"
    trial = replace(member, head=member.head and run_folder.VALIDATION_HEAD)
    tried = Model(folder, replace(model.manifest, members=(trial,)))
    chosen, reason = choose_precision(tried, run_folder.read_sample(validation), scratch)
    return in_precision(model, chosen.manifest.members[0].precision, scratch / "chosen"), reason


def _write_zip(out: Path, entries: dict[str, Path]) -> None:
    """Write the zip uncompressed: weights barely shrink, and no zlib version changes its bytes."""
    with atomic_path(out) as draft, zipfile.ZipFile(draft, "w") as archive:
        for name, path in sorted(entries.items()):
            entry = zipfile.ZipInfo(name)
            entry.create_system, entry.external_attr = 3, 0o100644 << 16
            entry.file_size = path.stat().st_size
            with path.open("rb") as source, archive.open(entry, "w") as target:
                shutil.copyfileobj(source, target)
