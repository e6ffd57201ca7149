"""Each video's frame rate, and the number of the frame that the survey shows for it."""

import json
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from trapline.arrays import Flags
from trapline.imaging.clips import get_frame_rate, read_clip
from trapline.io.clips import are_clips, open_clip
from trapline.io.files import locate, write_json
from trapline.system.console import log
from trapline.system.hardware import cpu_count
from trapline.system.progress import Progress
from trapline.system.threads import in_threads
from trapline_schema.errors import name_some
from trapline_survey.folder import SAVED
from trapline_survey.snapshot import Snapshot

# By content hash, so that a video is decoded once, and its card may be absent afterwards.
_CACHE_FILE = f"{SAVED}/video-frames.json"


class VideoFrame(NamedTuple):
    """`frame_rate` is 0 for a video that cannot be read."""

    frame_rate: float = 0.0
    frame_number: int = 0


def find_video_frames(
    snapshot: Snapshot, needs_frame_number: Flags, survey_directory: Path
) -> dict[int, VideoFrame]:
    """Return the frame of each video, by row. Only those in `needs_frame_number` are decoded."""
    rows = np.flatnonzero(are_clips(snapshot.photos["file_name"]))
    keys = dict(zip(rows.tolist(), map(str, snapshot.photos["contents"].take(rows)), strict=True))
    cache = _read_cache(cache_path := survey_directory / _CACHE_FILE)
    needs_decoding = needs_frame_number & snapshot.usable
    pending = [
        row
        for row, key in keys.items()
        if key not in cache or (needs_decoding[row] and "frame_numbers" not in cache[key])
    ]

    def probe_row(row: int) -> dict[str, Any]:
        return _probe_video(locate(snapshot.path(row)), bool(needs_decoding[row]))

    failed_rows = []
    with Progress("Reading frame numbers", len(pending)) as progress:
        for row, entry in zip(pending, in_threads(probe_row, pending, cpu_count()), strict=True):
            progress.advance(1)
            if entry:
                cache[keys[row]] = entry
            elif needs_frame_number[row]:
                failed_rows.append(row)
    if pending:
        write_json(cache_path, cache)
    if failed_rows:
        log.warning(
            "These videos cannot be read, so their detections lack a valid frame number and "
            "Timelapse may not show them: %s.",
            name_some(snapshot.photos["file_name"].take(failed_rows)),
        )
    frames = {}
    for row, key in keys.items():
        entry = cache.get(key, {})
        number = entry["frame_numbers"][snapshot.position(row)] if "frame_numbers" in entry else 0
        frames[row] = VideoFrame(entry.get("frame_rate", 0.0), number)
    return frames


def _read_cache(path: Path) -> dict[str, dict[str, Any]]:
    try:
        return dict(json.loads(path.read_bytes()))
    except FileNotFoundError, ValueError:
        return {}


def _probe_video(path: Path, decode: bool) -> dict[str, Any]:
    """Return `frame_rate` and, with `decode`, `frame_numbers`; nothing if `path` is unreadable."""
    try:
        with open_clip(path) as stream:
            entry: dict[str, Any] = {"frame_rate": get_frame_rate(stream)}
        if decode:
            entry["frame_numbers"] = read_clip(path, lambda _: 0).frame_numbers
    except OSError, ValueError:
        return {}
    return entry
