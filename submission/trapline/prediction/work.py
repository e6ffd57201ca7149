"""Running a worker over the frames table, a few whole sequences at a time, in flat memory."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from trapline.arrays import Flags
from trapline.data.frames import sequence_edges
from trapline.imaging.photos import USABLE, load_photo
from trapline.system.console import log
from trapline.system.progress import Progress
from trapline.system.threads import in_threads
from trapline_schema.errors import TraplineError, name_some

# An array named frame_* has a row per frame, and any other a row per sequence.
Arrays = dict[str, NDArray[Any]]
STATUS = "frame_status"
# Python's own strings, as NumPy 1 has none of varying length. Rows that are alike share one.
TEXT = np.dtype(object)


class Worker(Protocol):
    """Turns whole sequences into arrays. Several threads call it, with `task_size` frames each."""

    task_size: int
    threads: int

    def __call__(self, frames: pd.DataFrame) -> Arrays: ...


@dataclass(frozen=True)
class Work:
    """A job that any machine can start.

    `start` gets `folder`, or on another machine a copy of the `files` in it.
    `boxes_from` names what stands in for a missing detector's record, as results depend on it.
    """

    title: str
    start: Callable[[Path], Worker]
    folder: Path = Path()
    files: tuple[Path, ...] = ()
    boxes_from: str | None = None


# Yields the results for all of the frames, in order.
Runner = Callable[[Work, pd.DataFrame], Iterator[Arrays]]
# Has a runner do the work, and returns all of its results.
Gather = Callable[[Work, pd.DataFrame, Runner], Arrays]


def gather_in_memory(work: Work, frames: pd.DataFrame, runner: Runner) -> Arrays:
    require_photos(frames)
    return join(with_progress(work.title, runner(work, frames), len(frames)))


def run_here(work: Work, frames: pd.DataFrame) -> Iterator[Arrays]:
    return run_worker(work.start(work.folder), frames)


def run_worker(worker: Worker, frames: pd.DataFrame) -> Iterator[Arrays]:
    tasks = (frames.iloc[rows] for rows in task_rows(frames, worker.task_size))
    return in_threads(worker, tasks, worker.threads)


def task_rows(frames: pd.DataFrame, size: int) -> Iterator[slice]:
    """Cut the table into tasks of whole sequences, which a resumed job cuts in the same places."""
    edges, start = sequence_edges(frames), 0
    while start < len(frames):
        stop = int(edges[min(int(edges.searchsorted(start + size)), len(edges) - 1)])
        yield slice(start, stop)
        start = stop


def with_progress(title: str, results: Iterable[Arrays], total: int) -> Iterator[Arrays]:
    with Progress(title, total) as progress:
        for result in results:
            progress.advance(len(result[STATUS]))
            yield result


def join(results: Iterable[Arrays]) -> Arrays:
    parts = list(results)
    return {name: np.concatenate([part.pop(name) for part in parts]) for name in list(parts[0])}


def is_usable(statuses: NDArray[Any]) -> Flags:
    codes, verdicts = pd.factorize(statuses)
    return np.asarray(np.array([each.startswith(USABLE) for each in verdicts], bool)[codes])


def require_photos(frames: pd.DataFrame) -> None:
    """Notice a wrong folder before any model is loaded."""
    # At random, since damage can be periodic, as with the last frame of every burst.
    sample, faults = frames["path"].sample(min(len(frames), 40), random_state=0), []
    for path in sample:
        photo = load_photo(path, lambda _: 0.01)
        if photo.image:
            return
        faults.append(photo.verdict)
    report_unusable(sample, np.array(faults, TEXT))


def report_unusable(paths: pd.Series, statuses: NDArray[Any]) -> None:
    unusable = ~is_usable(statuses)
    if unusable.mean() > 0.5:
        cause = Counter(statuses[unusable].tolist()).most_common(1)[0][0]
        raise TraplineError(
            f"Most photos cannot be used: {unusable.sum():,} of the {len(paths):,} tried, such as "
            f"{paths[statuses == cause].iloc[0]} ({cause}). Is this the right folder?"
        )
    if unusable.any():
        log.warning(
            "Not usable: %d of %d photos: %s.",
            unusable.sum(),
            len(paths),
            name_some(paths[unusable], 3),
        )
