"""Video clips among the photos. A data set lists each once, and a model sees several frames."""

from datetime import datetime

import numpy as np
import pandas as pd

from trapline.imaging.clips import FRAMES_PER_CLIP
from trapline.io.clips import is_clip
from trapline.io.files import locate


def mark_clips(paths: pd.Series) -> np.ndarray:
    return np.fromiter(map(is_clip, paths), bool, len(paths))


def with_clip_frames(frames: pd.DataFrame) -> pd.DataFrame:
    """A row for each chosen frame of each clip, under its file's row number."""
    if not (clips := mark_clips(frames["path"])).any():
        return frames
    rows = np.repeat(np.arange(len(frames)), np.where(clips, FRAMES_PER_CLIP, 1))
    longer, positions = frames.take(rows), np.arange(len(rows)) - rows.searchsorted(rows)
    ids = [f"{id}#{at}" if at else id for id, at in zip(longer["id"], positions, strict=True)]
    # A detector's boxes are for other frames of the clip than these.
    boxes = longer["boxes"].where(~clips[rows], None)
    return longer.assign(id=pd.array(ids, "str"), position=positions.astype("int32"), boxes=boxes)


def with_file_dates(times: pd.Series, paths: pd.Series) -> pd.Series:
    """Date the clips whose container has no time by when their file was last changed."""
    undated = paths[times.isna()]
    files = undated[mark_clips(undated)].map(locate)
    dates = {
        row: datetime.fromtimestamp(int(f.stat().st_mtime))
        for row, f in files.items()
        if f.exists()
    }
    return times.fillna(pd.Series(dates, dtype="datetime64[us]"))
