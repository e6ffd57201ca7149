"""Where training gets each frame's one tile: from the original, or from a cache made once."""

import shutil
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import Protocol

import numpy as np
import pandas as pd

from trapline.arrays import Pixels
from trapline.data.frames import sequence_edges
from trapline.imaging.photos import load_photo
from trapline.imaging.views import Frame, cut_tiles, decode, in_parts, list_frames, subject_tile
from trapline.prediction.work import STATUS, TEXT, Arrays, Runner, Work, is_usable, with_progress
from trapline.system.hardware import cpu_count
from trapline_schema.errors import TraplineError
from trapline_schema.manifest import View


class Tiles(Protocol):
    def __call__(self, row: int) -> Pixels | None:
        """The tile of a row of the frames table; None if its photo cannot be used."""


@dataclass(frozen=True)
class Originals:
    frames: pd.DataFrame
    view: View

    def __call__(self, row: int) -> Pixels | None:
        frame = Frame(
            row, *(self.frames[name].array[row] for name in ("path", "position", "boxes"))
        )
        tiles = cut_tiles(self.view, decode([frame], [self.view]).frames)
        return tiles[0].pixels if tiles else None


@dataclass(frozen=True)
class Cache:
    """Tiles in one file: for each frame a byte that says whether it is usable, then its pixels."""

    path: Path
    view: View

    @property
    def record_size(self) -> int:
        return 1 + self.view.height * self.view.width * 3

    def __call__(self, row: int) -> Pixels | None:
        record = np.fromfile(self.path, np.uint8, self.record_size, offset=row * self.record_size)
        return record[1:].reshape(self.view.height, self.view.width, 3) if record[0] else None

    def fill(self, frames: pd.DataFrame, runner: Runner) -> None:
        """Cut the tiles, going on from the last whole sequence that is in the file."""
        self.path.touch()
        edges = sequence_edges(frames)
        done = int(edges[edges <= self.path.stat().st_size // self.record_size][-1])
        if (needed := (len(frames) - done) * self.record_size) > shutil.disk_usage(self.path).free:
            raise TraplineError(
                f"The crops need {needed / 1e9:.1f} GB more in {self.path.parent}. "
                "Free that much, or put --out on a larger disk."
            )
        if done == len(frames):
            return
        work = Work("Cropping", partial(Cropper, self.view))
        left = frames.iloc[done:].reset_index(drop=True)
        with self.path.open("ab") as file:
            file.truncate(done * self.record_size)
            for result in with_progress(work.title, runner(work, left), len(left)):
                pixels = result["frame_pixels"].reshape(-1, self.record_size - 1)
                file.write(np.column_stack([is_usable(result[STATUS]), pixels]).data)


class Cropper:
    task_size = 8

    def __init__(self, view: View, _: Path) -> None:
        self._view, self.threads = view, cpu_count()

    def __call__(self, frames: pd.DataFrame) -> Arrays:
        view = self._view
        listed = list_frames(frames)
        pixels = np.zeros((len(listed), view.height, view.width, 3), np.uint8)
        statuses = []
        for start, stop in pairwise(sequence_edges(frames)):
            for part in in_parts(listed[start:stop]):
                decoded = decode(part, [view])
                statuses += decoded.statuses
                best = {tile.row: tile.pixels for tile in reversed(cut_tiles(view, decoded.frames))}
                for frame in part:
                    if frame.row in best:
                        pixels[frame.row] = best[frame.row]
                    elif (
                        photo := load_photo(frame.path, position=frame.position)
                    ).image:  # Nothing in it moved.
                        pixels[frame.row] = subject_tile(view, photo, None)
        return {STATUS: np.array(statuses, TEXT), "frame_pixels": pixels}
