"""Content hashes of a data set's files, cached so that an unchanged file is read only once."""

import hashlib
import os
import zipfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from itertools import batched
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from trapline.io.files import atomic_path, locate
from trapline.system.hardware import cpu_count
from trapline.system.progress import Progress
from trapline.system.threads import in_threads
from trapline_train.cache_root import get_cache_root
from trapline_train.datasets.content_hash import NO_HASH, compute_content_hash

_FILES_PER_TASK = 32


def map_files[Result](function: Callable[[str], Result], paths: Sequence[str]) -> Iterator[Result]:
    """Apply `function` to each of `paths` in threads, in order, and show the progress."""
    tasks = batched(paths, _FILES_PER_TASK)
    with Progress("Reading files", len(paths)) as progress:
        for results in in_threads(lambda task: list(map(function, task)), tasks, cpu_count()):
            yield from results
            progress.advance(len(results))


def read_file_stat(path: str) -> tuple[int, int, int]:
    """Return the size, mtime and ctime; zeros if the file is missing.

    The ctime reveals an edit that preserves the mtime, as `exiftool -P` does.
    """
    try:
        try:
            stat = os.stat(path)  # noqa: PTH116, as a Path for each of a million files is slow
        except FileNotFoundError:
            stat = locate(path).stat()
    except (OSError, ValueError):
        return 0, 0, 0
    return stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns


def get_content_hashes(paths: pd.Series) -> NDArray[np.int64]:
    """Return the content hash of each of `paths`. An interrupted call keeps what it has read."""
    names = paths.to_numpy(object)
    if not len(names):
        return np.zeros(0, np.int64)
    keys = np.fromiter((_hash_text((path, read_file_stat(path))) for path in names), np.int64)
    unique_keys, first_indices, codes = np.unique(keys, return_index=True, return_inverse=True)
    root = os.path.commonprefix([names.min(), names.max()])  # noqa: RUF071, a key and no path
    cache_path = get_cache_root() / "content-hashes" / f"{abs(_hash_text(root)):016x}.npz"
    cached = _read_cache(cache_path)
    hashes = cached.reindex(unique_keys, fill_value=NO_HASH).to_numpy(copy=True)
    pending = np.flatnonzero(hashes == NO_HASH)
    pending = pending[first_indices[pending].argsort()]  # Files are read in the table's order.
    try:
        results = map_files(compute_content_hash, names[first_indices[pending]].tolist())
        for index, content_hash in zip(pending, results, strict=True):
            hashes[index] = content_hash
    finally:
        if len(pending := pending[hashes[pending] != NO_HASH]):
            cached = pd.concat([cached, pd.Series(hashes[pending], unique_keys[pending])])
            with suppress(OSError), atomic_path(cache_path) as temporary_path:
                np.savez(temporary_path, keys=cached.index.to_numpy(), hashes=cached.to_numpy())
    return np.asarray(hashes[codes])


def _hash_text(value: object) -> int:
    digest = hashlib.blake2b(ascii(value).encode(), digest_size=8).digest()
    return int.from_bytes(digest, signed=True)


def _read_cache(path: Path) -> pd.Series:
    try:
        with path.open("rb") as file, np.load(file) as stored:
            return pd.Series(stored["hashes"], stored["keys"])
    except (OSError, zipfile.BadZipFile, ValueError, KeyError, EOFError):
        return pd.Series([], pd.Index([], np.int64), np.int64)
