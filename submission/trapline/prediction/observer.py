"""Showing sequences to networks: probabilities for each frame, or features for each burst."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cache
from itertools import pairwise

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from trapline.arrays import Floats
from trapline.data.frames import sequence_edges
from trapline.imaging.boxes import Located, subjects_of
from trapline.imaging.finding import confident, pack_boxes
from trapline.imaging.motion import SCENE_SIZE
from trapline.imaging.views import (
    Decoded,
    Frame,
    Tile,
    cut_tiles,
    decode,
    in_more_detail,
    in_parts,
    list_frames,
)
from trapline.models.heads import Features
from trapline.prediction.passes import Pass
from trapline.prediction.pooling import KeptOfBurst, describe_bursts
from trapline.prediction.searching import Finder, Search
from trapline.prediction.work import TEXT
from trapline.system.hardware import cpu_count
from trapline_schema.manifest import View

_FRAMES_FOR_MOTION = 3


@dataclass
class Observations:
    """What the passes saw. `frames` and `bursts` have an entry for each pass of that kind.

    A frame that a pass did not see has NaN. `found` has each frame's boxes, if there is a finder.
    """

    statuses: NDArray[np.generic]
    scenes: Floats
    frames: list[Floats]
    bursts: list[Features] = field(default_factory=list)
    found: Floats | None = None


class Observer:
    """Runs passes over whole sequences. Several threads may call it at once."""

    def __init__(self, passes: Sequence[Pass], fill_in_boxes: bool = False) -> None:
        self._by_frame = [each for each in passes if not each.pooled]
        self._by_burst = [each for each in passes if each.pooled]
        self._finders = list(dict.fromkeys(each.finder for each in passes if each.finder))
        self._crop_views = {each.view for each in passes}
        self._crop_views |= {each.names.view for each in passes if each.names}
        self._views = self._crop_views | {finder.view for finder in self._finders}
        self._fill_in_boxes = fill_in_boxes
        largest_batch = max(each.engine.batch_size for each in passes)
        self.task_size = max(12, largest_batch)
        # An engine that takes batches has threads of its own; one more of ours keeps it fed.
        self.threads = cpu_count() + 1 if largest_batch > 1 else cpu_count()

    def __call__(self, table: pd.DataFrame, limit: int | None = None) -> Observations:
        """Show the passes each sequence of `table`, and at most `limit` tiles of it."""
        frames = list_frames(table)
        sequences = [frames[start:stop] for start, stop in pairwise(sequence_edges(table))]
        seen = Observations(
            np.full(len(frames), "ok", TEXT),
            np.zeros((len(sequences), SCENE_SIZE), np.float32),
            [np.full((len(frames), each.width), np.nan, np.float32) for each in self._by_frame],
            found=np.stack([pack_boxes(())] * len(frames)) if self._finders else None,
        )
        motion = np.full(len(sequences), np.nan, np.float32)
        kept = [[KeptOfBurst() for _ in sequences] for _ in self._by_burst]
        waiting: list[tuple[int, list[Located]]] = []
        for number, sequence in enumerate(sequences):
            for part, decoded in self._decode(sequence, limit):
                seen.statuses[[frame.row for frame in part]] = decoded.statuses
                motion[number] = np.fmax(motion[number], decoded.motion)
                if decoded.scene is not None:
                    seen.scenes[number] = decoded.scene
                waiting.append((number, decoded.frames))
                if sum(len(usable) for _, usable in waiting) >= self.task_size:
                    self._show(waiting, frames, seen, kept, limit)
        self._show(waiting, frames, seen, kept, limit)
        for each, bursts in zip(self._by_burst, kept, strict=True):
            seen.bursts.append(describe_bursts(each, bursts, table, sequences, motion))
        return seen

    def _decode(
        self, sequence: Sequence[Frame], limit: int | None
    ) -> Iterator[tuple[Sequence[Frame], Decoded]]:
        """Decode a sequence part by part. With a limit, later frames only replace damaged ones."""
        wanted = len(sequence) if limit is None else limit
        if wanted and self._by_burst:
            wanted = max(wanted, _FRAMES_FOR_MOTION)
        needs_stand_in = self._fill_in_boxes and any(each.boxes is None for each in sequence)
        while wanted > 0 and sequence:
            chosen, sequence, usable = sequence[:wanted], sequence[wanted:], 0
            for part in in_parts(chosen):
                decoded = decode(part, self._views, bool(self._by_burst) or needs_stand_in)
                usable += len(decoded.frames)
                yield part, decoded
            if usable and self._by_burst:  # One usable frame is enough to judge a burst.
                return
            wanted -= usable

    def _show(
        self,
        waiting: list[tuple[int, list[Located]]],
        frames: list[Frame],
        seen: Observations,
        kept: list[list[KeptOfBurst]],
        limit: int | None,
    ) -> None:
        """Find the animals in the waiting parts of bursts, cut their tiles, and let them go."""
        numbers, parts = [number for number, _ in waiting], [part for _, part in waiting]
        searches: dict[Finder | None, list[Search]]
        searches = {None: [Search(part, np.zeros(0), math.nan) for part in parts]}
        for finder in self._finders:
            searches[finder] = self._search(finder, parts, frames, seen)

        @cache
        def tiles(view: View, finder: Finder | None) -> list[list[Tile]]:
            return [cut_tiles(view, each.frames, self._fill_in_boxes) for each in searches[finder]]

        for each, output in zip(self._by_frame, seen.frames, strict=True):
            shown = [tile for part in tiles(each.view, each.finder) for tile in part]
            output[[tile.row for tile in shown]] = each.run(shown)
        for each, bursts in zip(self._by_burst, kept, strict=True):
            own = zip(numbers, searches[each.finder], tiles(each.view, each.finder), strict=True)
            for number, search, new_tiles in own:
                bursts[number].add(each, search, new_tiles, limit)
        waiting.clear()

    def _search(
        self, finder: Finder, parts: list[list[Located]], frames: list[Frame], seen: Observations
    ) -> list[Search]:
        every_frame = any(each.finder == finder for each in self._by_frame)
        needs_summary = any(each.finder == finder for each in self._by_burst)
        searches = finder.search(parts, every_frame, needs_summary=needs_summary)
        for search in searches:
            cropped = [subject.box for subject in subjects_of(search.frames)]
            for at, frame in enumerate(search.frames):
                if not frame.found or seen.found is None:
                    continue
                seen.found[frame.row] = pack_boxes(frame.found)
                if confident(frame.found) or frame.found[0] in cropped:
                    search.frames[at] = in_more_detail(frame, frames[frame.row], self._crop_views)
        return searches
