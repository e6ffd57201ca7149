"""Letting one process at a time write to a folder."""

import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from trapline.io.files import DRAFT_PREFIX, parse_versioned, write_json
from trapline.system.console import log
from trapline_schema.errors import TraplineError
from trapline_train.recipes.recipe import SPELLINGS_KEY

LOCK = ".lock"


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Wait until no other process uses `folder`, and clear the drafts that a killed one left."""
    folder.mkdir(parents=True, exist_ok=True)
    lock = FileLock(folder / LOCK)
    try:
        lock.acquire(blocking=False)
    except Timeout:
        log.info("Waiting for another trapline that is using %s.", folder)
        lock.acquire()
    try:
        for draft in folder.glob(f"{DRAFT_PREFIX}*"):
            draft.unlink()
        yield
    finally:
        lock.release()


@contextmanager
def claimed(marker: Path, identity: Mapping[str, object], version: int = 1) -> Iterator[None]:
    """Hold the marker's folder for one job while it runs."""
    check_claim(marker, identity, version)  # so that no lock is left in a folder that is refused
    with locked(marker.parent):
        claim_folder(marker, identity, version)
        yield


def check_claim(marker: Path, identity: Mapping[str, object], version: int = 1) -> None:
    """Refuse a folder that holds another job's results, or files that are not trapline's."""
    folder = marker.parent
    if marker.exists():
        stored = parse_versioned(marker.read_bytes(), marker, version)
        wanted = json.loads(json.dumps(identity))
        differences = {
            key: found
            for key in wanted
            if (found := list(_find_differences(stored.get(key, wanted[key]), wanted[key])))
        }
        if differences:
            details = "".join(
                f"{key}: {path} was {before!r:.80}, and is now {after!r:.80}. "
                for key, found in differences.items()
                for path, before, after in found
                if path
            )
            raise TraplineError(
                f"{folder} holds the results of a different job (other {', '.join(differences)}). "
                f"{details}Name another output folder."
            )
    elif folder.exists() and any(not entry.name.startswith(".") for entry in folder.iterdir()):
        raise TraplineError(f"{folder} already holds other files. Name a new or empty folder.")


def _find_differences(
    stored: object, requested: object, path: str = ""
) -> Iterator[tuple[str, object, object]]:
    """Yield the dotted path and both values of each difference between two records.

    A setting that only one of two releases has is no difference. The keys of `names.spellings`
    are the user's labels, so that mapping is compared whole.
    """
    if isinstance(stored, dict) and isinstance(requested, dict) and path != SPELLINGS_KEY:
        for key in sorted(stored.keys() & requested.keys()):
            yield from _find_differences(stored[key], requested[key], f"{path}.{key}".lstrip("."))
    elif stored != requested:
        yield path, stored, requested


def claim_folder(marker: Path, identity: Mapping[str, object], version: int = 1) -> None:
    """Reserve the marker's folder for one job, so that a repeat resumes and nothing is mixed."""
    check_claim(marker, identity, version)
    if not marker.exists():
        write_json(marker, {"format_version": version, **identity})
