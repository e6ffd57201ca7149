"""Results saved as they come, by sequence, so that repeating a job does only what is left."""

import hashlib
import math
import tempfile
import time
import zipfile
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from trapline.arrays import Flags, Indices
from trapline.data.frames import sequence_edges
from trapline.data.time_faults import exact_times
from trapline.imaging.photos import DISK_FAULT
from trapline.io.files import atomic_path, locate
from trapline.prediction.work import (
    STATUS,
    TEXT,
    Arrays,
    Gather,
    Runner,
    Work,
    join,
    require_photos,
    run_here,
    with_progress,
)
from trapline.system.console import log
from trapline_schema.errors import TraplineError
from trapline_train.storage.locks import locked

FORMAT_VERSION = 1
# The stored name of the flag that a result stands, and is not to be tried again.
_IS_FINAL = "settled"
_SAVE_EVERY_SECONDS = 5
_SAVE_WITHIN_SECONDS = 60
_MOST_BYTES_IN_MEMORY = 500_000_000
# A shard is read whole, and a cluster can make a very large one in a minute.
_MOST_SEQUENCES_IN_A_SHARD = 10_000


def saving_in(folder: Path, keys: NDArray[np.int64] | None = None) -> Gather:
    return partial(gather_saved, folder, keys=keys)


def gather_saved(
    folder: Path,
    work: Work,
    frames: pd.DataFrame,
    runner: Runner = run_here,
    keys: NDArray[np.int64] | None = None,
) -> Arrays:
    """The results for `frames`. A sequence is done again when one of its files has changed.

    Sequences are known by their files' paths and dates, unless they are given unique `keys`.
    A second process that wants the same folder waits, and then finds the work done.
    """
    edges = sequence_edges(frames)
    with locked(folder):
        keys = _sequence_keys(work, frames, edges) if keys is None else keys
        # Once more if a shard turns out to be damaged, or was deleted meanwhile.
        for _ in range(2):
            _run_pending(work, frames, keys, folder, runner)
            if arrays := _assemble(folder, pd.Index(keys), edges):
                return arrays
    raise TraplineError(f"Results saved in {folder} keep going missing. Is its disk failing?")


def _run_pending(
    work: Work, frames: pd.DataFrame, keys: NDArray[np.int64], folder: Path, runner: Runner
) -> None:
    index, lengths = pd.Index(keys), np.diff(sequence_edges(frames))
    pending = np.ones(len(keys), bool)
    for shard in _shards(folder, ("keys", _IS_FINAL)):
        found = index.get_indexer(shard["keys"][shard[_IS_FINAL]])
        pending[found[found >= 0]] = False
    if not pending.all():
        done = lengths[~pending].sum()
        log.info(
            "%s: %d photos were done before, %d are new.", work.title, done, len(frames) - done
        )
    if pending.any():
        if pending.all():
            require_photos(frames)
        left = frames[np.repeat(pending, lengths)].reset_index(drop=True)
        results = with_progress(work.title, runner(work, left), len(left))
        _save_all(results, keys[pending], lengths[pending], folder)


def _sequence_keys(work: Work, frames: pd.DataFrame, edges: Indices) -> NDArray[np.int64]:
    """A number for each sequence, which changes with anything that its results depend on."""

    def describe(path: str, position: int, *more: object) -> bytes:
        more = (*more, position) if position else more
        try:
            stat = locate(path).stat()
            return ascii((path, stat.st_size, stat.st_mtime_ns, more)).encode()
        except OSError:
            return ascii((path, more)).encode()

    times = exact_times(frames).to_numpy("datetime64[s]").view(np.int64)
    boxes = (work.boxes_from if each is None else each for each in frames["boxes"])
    columns = frames["path"], frames["position"], boxes, map(int, times), frames["sequence"]
    rows = map(describe, *columns)
    keys = bytearray()
    for start, stop in pairwise(edges):
        described = b"".join(next(rows) for _ in range(stop - start))
        keys += hashlib.blake2b(described, digest_size=8).digest()
    return np.frombuffer(keys, np.int64)


def _save_all(
    results: Iterator[Arrays], keys: NDArray[np.int64], lengths: Indices, folder: Path
) -> None:
    ends = np.cumsum(lengths)
    waiting: list[Arrays] = []
    frames_done = sequences_saved = 0
    started = saved = time.monotonic()
    number = max((int(path.stem) for path in _shard_files(folder)), default=0)
    for result in results:
        waiting.append(result)
        frames_done += len(result[STATUS])
        # Seldom enough that a long job leaves few files, and often enough to lose 2% at most.
        interval = min(max(_SAVE_EVERY_SECONDS, (saved - started) / 50), _SAVE_WITHIN_SECONDS)
        sequences = slice(sequences_saved, int(ends.searchsorted(frames_done)) + 1)
        is_full = sequences.stop - sequences.start >= _MOST_SEQUENCES_IN_A_SHARD
        if is_full or time.monotonic() - saved >= interval or frames_done == ends[-1]:
            number += 1
            _save(folder / f"{number:08}.npz", join(waiting), keys[sequences], lengths[sequences])
            waiting, sequences_saved, saved = [], sequences.stop, time.monotonic()


def may_come_back(statuses: NDArray[Any]) -> Flags:
    """Mark the frames that are worth another try, as when a card was pulled out."""
    text = np.array(statuses.tolist())
    return np.asarray(
        np.strings.startswith(text, "missing") | (np.strings.find(text, DISK_FAULT) > 0)
    )


def _save(path: Path, arrays: Arrays, keys: NDArray[np.int64], lengths: Indices) -> None:
    statuses = np.array(arrays[STATUS].tolist())
    is_final = ~np.logical_or.reduceat(may_come_back(statuses), np.cumsum(lengths) - lengths)
    contents: dict[str, Any] = arrays | {STATUS: statuses}
    contents |= {"keys": keys, "lengths": lengths, _IS_FINAL: is_final}
    with atomic_path(path) as draft:
        np.savez(draft, allow_pickle=False, format_version=FORMAT_VERSION, **contents)


def replace_saved_keys(directory: Path, new_keys: pd.Series) -> None:
    """Replace each sequence key that is in the index of `new_keys` with its value. Idempotent."""
    with locked(directory):
        for path in _shard_files(directory):
            if (shard := _read_shard(path)) is None:
                continue
            indices = new_keys.index.get_indexer(shard["keys"])
            if (indices >= 0).any():
                keys = np.where(indices < 0, shard["keys"], new_keys.to_numpy()[indices])
                contents: dict[str, Any] = shard | {"keys": keys}
                with atomic_path(path) as temporary_path:
                    np.savez(temporary_path, allow_pickle=False, **contents)


def _shard_files(folder: Path) -> list[Path]:
    return sorted(folder.glob("[0-9]" * 8 + ".npz"))


def _shards(folder: Path, names: Sequence[str] = ()) -> Iterator[Arrays]:
    return filter(None, (_read_shard(path, names) for path in _shard_files(folder)))


def _read_shard(path: Path, names: Sequence[str] = ()) -> Arrays | None:
    """Return the arrays `names`, or all. A corrupt shard is deleted, and gives None."""
    try:
        with path.open("rb") as file, np.load(file) as shard:
            if shard["format_version"] != FORMAT_VERSION:
                raise TraplineError(f"{path} was written by a newer trapline. Upgrade.")
            return {name: shard[name] for name in names or shard}
    except (zipfile.BadZipFile, ValueError, KeyError, EOFError):
        log.warning("%s is damaged, so its part is done again.", path)
        path.unlink()
        return None


def _assemble(folder: Path, index: pd.Index, edges: Indices) -> Arrays | None:
    """Put the shards' rows in the table's order. Returns None if any row is missing."""
    arrays: Arrays = {}
    filled: dict[str, Flags] = {}
    for shard in _shards(folder):
        sequences, lengths = index.get_indexer(shard.pop("keys")), shard.pop("lengths")
        del shard[_IS_FINAL], shard["format_version"]
        verdicts, codes = np.unique(shard[STATUS], return_inverse=True)
        shard[STATUS] = verdicts.astype(TEXT)[codes]
        shift = edges[sequences] - (np.cumsum(lengths) - lengths)
        rows = np.arange(lengths.sum()) + np.repeat(shift, lengths)
        rows[np.repeat(sequences < 0, lengths)] = -1
        for name, values in shard.items():
            places, total = (
                (rows, edges[-1]) if name.startswith("frame_") else (sequences, len(index))
            )
            if name not in arrays:
                arrays[name] = _allocate((total, *values.shape[1:]), values.dtype, folder)
                filled[name] = np.zeros(total, bool)
            arrays[name][places[places >= 0]] = values[places >= 0]
            filled[name][places[places >= 0]] = True
    return arrays if all(rows.all() for rows in filled.values()) else None


def _allocate(shape: tuple[int, ...], dtype: np.dtype[Any], folder: Path) -> NDArray[Any]:
    """An array of zeros. A large one is backed by a file, which goes when the array does."""
    if dtype == TEXT or math.prod(shape) * dtype.itemsize <= _MOST_BYTES_IN_MEMORY:
        return np.zeros(shape, dtype)
    with tempfile.TemporaryFile(dir=folder, prefix=".") as file:
        return np.memmap(file, dtype, "w+", shape=shape)
