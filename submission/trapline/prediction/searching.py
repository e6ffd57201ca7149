"""Having the built-in finder look for animals in decoded frames."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from trapline.arrays import Floats
from trapline.imaging.boxes import Located
from trapline.imaging.finding import boxes_in_map
from trapline.imaging.views import subject_tile
from trapline.models.engines import Engine
from trapline_schema.manifest import View


@dataclass(frozen=True)
class Search:
    """The frames of one burst, with `found` filled in where the finder looked.

    `summary` describes the frame with its surest animal, and `confidence` is that animal's.
    """

    frames: list[Located]
    summary: Floats
    confidence: float


@dataclass(frozen=True)
class Finder:
    """The finder's network, whose outputs are a frame's summary and its map."""

    engine: Engine
    view: View

    def search(
        self, bursts: Sequence[list[Located]], every_frame: bool, needs_summary: bool = True
    ) -> list[Search]:
        """Look at each burst's liveliest frame, or at `every_frame` that no detector saw.

        Without `needs_summary`, a burst whose frames all have a detector record is skipped.
        """
        chosen = [_frames_to_search(frames, every_frame, needs_summary) for frames in bursts]
        tiles = [subject_tile(self.view, frame.photo, None) for each in chosen for frame in each]
        outputs = zip(*self.engine(np.stack(tiles)), strict=True) if tiles else iter(())
        searches = []
        for frames, searched in zip(bursts, chosen, strict=True):
            found, summary, best = {}, np.zeros(self.engine.shapes[0], np.float32), np.nan
            for frame, (described, cells) in zip(searched, outputs, strict=False):
                found[frame.row] = boxes = boxes_in_map(cells)
                if not boxes[0].confidence <= best:
                    summary, best = described, boxes[0].confidence
            located = [frame._replace(found=found.get(frame.row)) for frame in frames]
            searches.append(Search(located, summary, best))
        return searches


def _frames_to_search(
    frames: list[Located], every_frame: bool, needs_summary: bool
) -> list[Located]:
    unrecorded = [frame for frame in frames if frame.record is None]
    if every_frame and (unrecorded or not needs_summary):
        return unrecorded
    return sorted(frames, key=lambda frame: (not frame.record, -frame.motion.peak))[:1]
