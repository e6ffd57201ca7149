"""The files of a run, beyond its model."""

import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from trapline.data.frames import COLUMNS, Box, with_time_faults
from trapline.io.files import DRAFT_PREFIX, parse_versioned, write_json
from trapline.models.model import MANIFEST
from trapline_schema.errors import TraplineError
from trapline_train.datasets.dataset import Dataset
from trapline_train.recipes.recipe import FINDER, HEAD, NAMES, NETWORK
from trapline_train.storage.checksums import CHECKSUMS
from trapline_train.storage.locks import LOCK, check_claim, claim_folder, locked

FORMAT_VERSION = 1
RECORD, HISTORY, REPORT, CHECKPOINTS = "run.json", "history.json", "report.html", "checkpoints"
# Frames that the network never learned from, and a head that did not either.
VALIDATION, VALIDATION_HEAD = "validation.json", "validation-head"
# What only an unfinished run needs.
SCRATCH = "unfinished"
# The key of RECORD that has the digest of the training images.
IMAGES_DIGEST = "photo files"


@dataclass
class History:
    """Curves, as (epochs done, value). The loss is per frame, summed over labels."""

    training_loss: list[tuple[float, float]] = field(default_factory=list)
    validation_loss: list[tuple[float, float]] = field(default_factory=list)
    validation_accuracy: list[tuple[float, float]] = field(default_factory=list)
    kept_epoch: int = 0
    skipped_frames: int = 0


def write_history(run: Path, history: History) -> None:
    write_json(run / HISTORY, {"format_version": FORMAT_VERSION, **asdict(history)})


def read_history(run: Path) -> History | None:
    if not (run / HISTORY).is_file():
        return None
    stored = read_record(run / HISTORY)
    return History(**{name: stored[name] for name in asdict(History())})


@contextmanager
def claimed_run(run: Path, identity: Mapping[str, object]) -> Iterator[None]:
    """Hold the folder for one training. One that has learned nothing yet gives it up again."""
    record, existed = run / RECORD, run.exists()
    if not record.exists():
        check_claim(record, identity, FORMAT_VERSION)
    with locked(run):
        if record.exists() and not (has_training_state(run) or _is_claimed_by(record, identity)):
            _clear(run)
        for draft in run.rglob(f"{DRAFT_PREFIX}*"):
            draft.unlink()
        claim_folder(record, identity, FORMAT_VERSION)
        try:
            yield
        except TraplineError:
            if not has_training_state(run):
                _clear(run)
                if not existed:
                    with suppress(OSError):  # Windows keeps a lock that is held.
                        (run / LOCK).unlink()
                        run.rmdir()
            raise


def read_images_digest(run: Path) -> str | None:
    """Return the stored digest, or None if `run` has no training state that it identifies."""
    if not ((run / RECORD).exists() and has_training_state(run)):
        return None
    return read_record(run / RECORD).get(IMAGES_DIGEST)


def _is_claimed_by(record: Path, identity: Mapping[str, object]) -> bool:
    try:
        check_claim(record, identity, FORMAT_VERSION)
    except TraplineError:
        return False
    return True


def has_training_state(run: Path) -> bool:
    return any((run / name).exists() for name in (MANIFEST, HISTORY, f"{SCRATCH}/state.npz"))


def _clear(run: Path) -> None:
    """Remove what a training leaves before it has learned anything, and nobody else's files."""
    for name in (SCRATCH, CHECKPOINTS):
        shutil.rmtree(run / name, ignore_errors=True)
    own = (
        *(f"{name}.*" for name in (NETWORK, FINDER, NAMES)),
        f"{HEAD}.npz",
        f"{VALIDATION_HEAD}.npz",
        REPORT,
        VALIDATION,
    )
    for pattern in (*own, CHECKSUMS, RECORD):
        for path in run.glob(pattern):
            path.unlink()


def checkpoints_of(run: Path) -> list[Path]:
    return sorted((run / CHECKPOINTS).glob("*-*"))


def run_of(model: Path) -> Path:
    return model.parent.parent if model.parent.name == CHECKPOINTS else model


def write_sample(path: Path, sample: Dataset) -> None:
    frames = sample.frames[[*COLUMNS, "position"]].assign(
        time=sample.frames["time"].astype("str").fillna("")
    )
    stored = {
        "format_version": FORMAT_VERSION,
        "source": str(sample.source),
        "layout": sample.layout,
        "labels": sample.labels,
        "multi_label": sample.multi_label,
        "frames": frames.to_dict("list"),
        "present": np.argwhere(sample.targets).T.tolist(),
    }
    write_json(path, stored)


def read_sample(path: Path) -> Dataset:
    if not path.is_file():
        raise TraplineError(f"{path.parent} has no validation data.")
    stored = read_record(path)
    columns = stored["frames"]
    boxes = [each and tuple(Box(*box) for box in each) for each in columns["boxes"]]
    columns["boxes"] = pd.Series([each if each != [] else () for each in boxes], dtype=object)
    columns["path"] = pd.Series(columns["path"], dtype=object)
    columns["time"] = pd.to_datetime(columns["time"], format="ISO8601").astype("datetime64[us]")
    frames = with_time_faults(pd.DataFrame({"position": 0} | columns))
    labels = tuple(stored["labels"])
    targets = np.zeros((len(frames), len(labels)), np.uint8)
    targets[tuple(stored["present"])] = 1
    source = Path(stored["source"])
    return Dataset(source, stored["layout"], frames, labels, targets, stored["multi_label"])


def read_record(path: Path) -> dict[str, Any]:
    return parse_versioned(path.read_bytes(), path, FORMAT_VERSION)
