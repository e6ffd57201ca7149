"""Writing a result again without losing what a person has corrected in it.

A marker file, named by the digest, records each version that trapline wrote or read. A
marker of images.csv contains the id of the last action in the log at that time.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count
from pathlib import Path

from trapline.io.files import atomic_path
from trapline.system.console import log
from trapline_survey.decisions.store import Store
from trapline_survey.folder import DECISIONS
from trapline_train.storage.checksums import file_digest

WRITTEN_DIRECTORY = ".written"
_TAKEN_IN_SUFFIX = "-taken-in"


def is_as_written(path: Path, survey: Path | None = None) -> bool:
    """Whether trapline once wrote these very bytes, in `survey` or else in the file's folder."""
    return _get_marker_path(path, survey or path.parent).exists()


def is_taken_in(path: Path) -> bool:
    """Whether the edits in these very bytes have been read."""
    return _get_marker_path(path, path.parent, _TAKEN_IN_SUFFIX).exists()


def is_covered_by_log(path: Path, store: Store) -> bool:
    """Whether `store` still has the last action that it had when `path` was written or read."""
    markers = (_get_marker_path(path, path.parent, suffix) for suffix in ("", _TAKEN_IN_SUFFIX))
    contents = (marker.read_text(encoding="utf-8") for marker in markers if marker.exists())
    return any(text == "0" or store.has_action(int(text)) for text in contents if text.isdigit())


def mark_as_taken_in(path: Path) -> None:
    last_action_id = Store(path.with_name(DECISIONS)).count_actions()
    _write_marker(_get_marker_path(path, path.parent, _TAKEN_IN_SUFFIX), last_action_id)


def find_backup_path(path: Path) -> Path:
    candidates = (path.with_stem(f"{path.stem}.edited-{number}") for number in count(1))
    return next(candidate for candidate in candidates if not candidate.exists())


@contextmanager
def replacing(path: Path, survey: Path, last_action_id: int | None = None) -> Iterator[Path]:
    """Yield a draft for `path`. A file there that trapline did not write is moved aside."""
    with atomic_path(path) as draft:
        yield draft
        _write_marker(_get_marker_path(draft, survey), last_action_id)
        if path.exists() and not is_as_written(path, survey):
            is_unread = last_action_id is not None and not is_taken_in(path)
            aside = path.rename(find_backup_path(path))
            log.info("%s is written anew, and your edited one is kept as %s.", path, aside.name)
            if is_unread:
                log.warning(
                    "%s was saved too late for this run. Rename it to %s and repeat the command.",
                    aside,
                    path.name,
                )


def _get_marker_path(path: Path, survey: Path, suffix: str = "") -> Path:
    return survey / WRITTEN_DIRECTORY / f"{file_digest(path)}{suffix}"


def _write_marker(path: Path, last_action_id: int | None) -> None:
    path.parent.mkdir(exist_ok=True)
    path.write_text("" if last_action_id is None else str(last_action_id), encoding="utf-8")
