"""Temporary folders that do not pile up, even when the commands that made them are killed."""

import tempfile
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

_ID_LENGTH = 12


@contextmanager
def scratch_folder(prefix: str, parent: Path | None = None) -> Iterator[Path]:
    """Yield an empty folder, after deleting those with this prefix whose process has died.

    A process holds a lock beside its folder, and the system frees the lock however it ends.
    """
    parent = parent or Path(tempfile.gettempdir())
    own_lock = parent / f"{prefix}{uuid.uuid4().hex[:_ID_LENGTH]}.lock"
    try:
        with FileLock(own_lock):
            for lock in set(parent.glob(f"{prefix}{'?' * _ID_LENGTH}.lock")) - {own_lock}:
                # In a shared folder, some belong to other users.
                with suppress(Timeout, OSError):
                    _clear_abandoned(lock, own_lock)
            with _new_folder(own_lock) as folder:
                yield Path(folder)
    finally:
        # Windows cannot delete files that are still open. Those wait for the next command.
        if not _folders_of(own_lock):
            own_lock.unlink(missing_ok=True)


def _clear_abandoned(lock: Path, own_lock: Path) -> None:
    # Unlike rmtree, a TemporaryDirectory also deletes what is read-only.
    with FileLock(lock, blocking=False), _new_folder(own_lock) as trash:
        for folder in _folders_of(lock):
            folder.rename(Path(trash, folder.name))
    lock.unlink(missing_ok=True)


def _new_folder(lock: Path) -> tempfile.TemporaryDirectory[str]:
    return tempfile.TemporaryDirectory(
        prefix=f"{lock.stem}-", dir=lock.parent, ignore_cleanup_errors=True
    )


def _folders_of(lock: Path) -> list[Path]:
    return list(lock.parent.glob(f"{lock.stem}-*"))
