"""Running the finder over a data set once, for a network that is fine-tuned on crops."""

from functools import partial
from itertools import pairwise
from pathlib import Path

import numpy as np
import pandas as pd

from trapline.data.frames import sequence_edges
from trapline.imaging.finding import pack_boxes, with_found_boxes
from trapline.imaging.views import decode, in_parts, list_frames
from trapline.models.engines import keras_file, open_engine
from trapline.prediction.searching import Finder
from trapline.prediction.work import STATUS, TEXT, Arrays, Runner, Work
from trapline.system.hardware import cpu_count
from trapline_schema.manifest import Helper
from trapline_train.storage.cache import cache_folder
from trapline_train.storage.checksums import file_digest
from trapline_train.storage.networks import network_files
from trapline_train.storage.saved_results import gather_saved


def locate_animals(
    run: Path, finder: Helper, source: Path, frames: pd.DataFrame, runner: Runner
) -> pd.DataFrame:
    """The frames, with the finder's boxes wherever a detector has no record."""
    if frames["boxes"].notna().all():
        return frames
    files = tuple(network_files(run, finder.network))
    work = Work("Finding animals", partial(_Locator, finder), run, files)
    store = cache_folder("boxes", file_digest(keras_file(run, finder.network)), str(source))
    return with_found_boxes(frames, gather_saved(store, work, frames, runner)["frame_found"])


class _Locator:
    def __init__(self, finder: Helper, folder: Path) -> None:
        self._finder = Finder(open_engine(folder, finder.network), finder.view)
        self.task_size, self.threads = max(self._finder.engine.batch_size, 4), cpu_count()

    def __call__(self, frames: pd.DataFrame) -> Arrays:
        listed, statuses = list_frames(frames), []
        found = np.stack([pack_boxes(())] * len(frames))
        for start, stop in pairwise(sequence_edges(frames)):
            for part in in_parts(listed[start:stop]):
                decoded = decode(part, [self._finder.view])
                statuses += decoded.statuses
                (search,) = self._finder.search(
                    [decoded.frames], every_frame=True, needs_summary=False
                )
                for frame in search.frames:
                    found[frame.row] = pack_boxes(frame.found or ())
        return {STATUS: np.array(statuses, TEXT), "frame_found": found}
