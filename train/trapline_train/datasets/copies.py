"""Finding the same image on both sides of a split, and noticing that images have changed."""

import hashlib
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from PIL import Image

from trapline.arrays import Flags, Indices
from trapline.data.frames import sequence_edges
from trapline.imaging.photos import load_photo
from trapline.system.console import log
from trapline.system.hardware import cpu_count
from trapline.system.threads import in_threads
from trapline_schema.errors import name_some
from trapline_train.datasets.content_hash import NO_HASH
from trapline_train.datasets.hash_cache import get_content_hashes, map_files
from trapline_train.datasets.tail_hash import read_tail

_DIGEST_LENGTH, _FORMAT_2_DIGEST_LENGTH = 32, 16
_MIN_GRAY_RANGE = 8


@dataclass(frozen=True)
class Pictures:
    """What the files of a frames table hold, read once and only when first asked for."""

    frames: pd.DataFrame

    @cached_property
    def _content_hashes(self) -> NDArray[np.int64]:
        return get_content_hashes(self.frames["path"])

    def digest(self, among: Flags, stored_digest: str | None = None) -> str:
        """A hash of these images, which changes when one is lost, restored or replaced.

        If format 2 computed `stored_digest`, the result is computed in the same way.
        """
        if stored_digest and len(stored_digest) == _FORMAT_2_DIGEST_LENGTH:
            tails = map_files(read_tail, self.frames["path"][among].tolist())
            values = np.fromiter(((tail.hash, tail.file_size) for tail in tails), (np.int64, 2))
            return hashlib.sha256(values.tobytes()).hexdigest()[:_FORMAT_2_DIGEST_LENGTH]
        return hashlib.sha256(self._content_hashes[among].tobytes()).hexdigest()[:_DIGEST_LENGTH]

    @cached_property
    def originals(self) -> Indices:
        """For each frame, the first row that shows the same image; usually its own.

        Uniform frames are not matched, as they reveal no label.
        """
        rows = np.arange(len(self.frames))
        keys = [self._content_hashes, self.frames["position"].to_numpy()]
        first_rows = pd.Series(rows).groupby(keys).transform("first").to_numpy()
        repeated = np.unique(first_rows[(first_rows != rows) & (keys[0] != NO_HASH)])
        files = self.frames[["path", "position"]].take(repeated).to_numpy()
        has_detail = np.fromiter(in_threads(_has_detail, files, cpu_count()), bool)
        return np.where(np.isin(first_rows, repeated[has_detail]), first_rows, rows)

    def copies_of(self, held: Flags, among: Flags) -> Flags:
        """Mark the frames of `among` that show the same picture as one of `held`."""
        if not held.any():
            return held
        return np.asarray(among & np.isin(self.originals, self.originals[held]))

    def without_copies(self, training: Flags, held: Flags) -> Flags:
        """`training` less each sequence that has a copy of a held-out photo."""
        copies, edges = self.copies_of(held, training), sequence_edges(self.frames)
        leaking = np.repeat(np.logical_or.reduceat(copies, edges[:-1]), np.diff(edges))
        if 2 * leaking.sum() > training.sum():  # Too little would be left to learn from.
            self.warn_of_copies(held)
        elif leaking.any():
            log.warning(
                "Left out of training, as duplicates of the same picture in held-out data: %s.",
                name_some(self.frames["id"][copies]),
            )
            return np.asarray(training & ~leaking)
        return training

    def warn_of_copies(self, held: Flags) -> None:
        if (copies := self.copies_of(~held, held)).any():
            log.warning(
                "Held-out photos have a duplicate, the same picture, in the other data: %s. "
                "They flatter any model that learned from it; `trapline check` lists the pairs.",
                name_some(self.frames["id"][copies]),
            )


def _has_detail(frame: tuple[str, int]) -> bool:
    path, position = frame
    image = load_photo(path, lambda _: 0.01, position).image
    return image is not None and not is_uniform(image)


def is_uniform(image: Image.Image) -> bool:
    return bool(np.ptp(np.asarray(image.convert("L"))) < _MIN_GRAY_RANGE)
