"""Choosing the few frames of a video clip that stand for it, as a burst's photos would."""

import importlib
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache, lru_cache
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from trapline.imaging.motion import find_motion, sketch
from trapline.io.clips import open_clip
from trapline.system.hardware import cpu_count

FRAMES_PER_CLIP = 5
_CANDIDATES, _MOST_PIXELS, _SPARE_FRAMES = 20, 40_000_000, 2
# Key frames decode without the others, and are enough if they come this often.
_KEY_FRAME_SECONDS = 1.1
_SMALL_COPIES, _SMALL_SIDE = 100, 240


class Clip(NamedTuple):
    """`share` is how much of the file could be read. `frames` may be smaller than its `size`.

    `frame_numbers` are the indices of `frames` in the video, at the rate of `get_frame_rate`.
    """

    frames: list[Image.Image]
    share: float
    size: tuple[int, int]
    frame_numbers: list[int]


def get_frame_rate(stream: Any) -> float:
    return float(stream.guessed_rate or stream.average_rate or 30)


def read_clip(path: Path, scale_needed: Callable[[tuple[int, int]], float]) -> Clip:
    """Its chosen frames, reduced to no less than `scale_needed(their size)`."""
    version = path, path.stat().st_mtime_ns
    small = _small_copy(*version)
    if small.frames[0].width >= min(scale_needed(small.size), 1) * small.size[0]:
        return small
    return _remembering_reader()(*version)


@lru_cache(_SMALL_COPIES)
def _small_copy(path: Path, modified: int) -> Clip:
    """Many of these are kept, so that a report need not decode its clips a second time."""
    clip = _remembering_reader()(path, modified)
    frames = [frame.copy() for frame in clip.frames]
    for frame in frames:
        frame.thumbnail((_SMALL_SIDE, _SMALL_SIDE))
    return clip._replace(frames=frames)


@cache
def _remembering_reader() -> Callable[[Path, int], Clip]:
    """Keeps a clip for each thread, as a thread asks for one clip's frames in a row.

    It is made on first use, since a Ray worker learns its share of the cores after its imports.
    """
    return lru_cache(cpu_count() + 2)(_read_clip)


def _read_clip(path: Path, _modified: int) -> Clip:
    """The liveliest frame from each part of the clip. Memory does not grow with its length."""
    with open_clip(path) as stream:
        if stream.codec_context.width * stream.codec_context.height > _MOST_PIXELS:
            raise ValueError(f"the video is past the limit of {_MOST_PIXELS:,} pixels")
        listed = [(packet.is_keyframe, packet.dts or 0) for packet in _packets(stream)]
        is_key, ticks = np.array(listed, np.int64).reshape(-1, 2).T
        # An AVI's header counts the ticks of its clock, some of which may have no frame.
        found = ticks.max(initial=0) + 1 if stream.container.format.name == "avi" else len(listed)
        share = min((found + _SPARE_FRAMES) / (stream.frames or 1), 1.0)
    with open_clip(path) as stream:
        candidates = list(_candidates(stream, is_key))
        frame_numbers = [_compute_frame_number(stream, frame) for frame in candidates]
    if not candidates:
        raise ValueError("the video has no frame that can be decoded")
    small = (each.to_image(width=96, height=72, interpolation="AREA") for each in candidates)
    peaks = np.array([motion.peak for motion in find_motion([sketch(each) for each in small])])
    order = (
        np.arange(max(len(peaks), FRAMES_PER_CLIP)) * len(peaks) // max(len(peaks), FRAMES_PER_CLIP)
    )
    indices = [part[peaks[part].argmax()] for part in np.array_split(order, FRAMES_PER_CLIP)]
    frames = [convert_to_upright_image(candidates[index]) for index in indices]
    return Clip(frames, share, frames[0].size, [frame_numbers[index] for index in indices])


def convert_to_upright_image(frame: Any) -> Image.Image:
    image: Image.Image = frame.to_image()
    return image.rotate(frame.rotation, expand=True)


def _compute_frame_number(stream: Any, frame: Any) -> int:
    # AVI stores no presentation timestamps, and FFmpeg's estimate for H.264 is a frame late.
    is_avi = stream.container.format.name == "avi"
    timestamps = (frame.dts, frame.pts) if is_avi else (frame.pts, frame.dts)
    ticks = next((each for each in timestamps if each is not None), 0) - (stream.start_time or 0)
    return max(round(float(ticks * (stream.time_base or 0)) * get_frame_rate(stream)), 0)


def decode_all(stream: Any) -> Iterator[Any]:
    return (frame for _, frame in _decoded(stream, _packets(stream)))


def _packets(stream: Any) -> Iterator[Any]:
    """Those up to the end, or up to the damage."""
    with suppress(importlib.import_module("av").FFmpegError):
        yield from (packet for packet in stream.container.demux(stream) if packet.size)


def _candidates(stream: Any, is_key: np.ndarray) -> Iterator[Any]:
    """Frames from all through the clip, and most from its start, when the camera was triggered."""
    keys, rate = np.flatnonzero(is_key), get_frame_rate(stream)
    wanted = np.unique((np.linspace(0, 0.98, _CANDIDATES) ** 1.4 * len(is_key)).astype(int))
    if len(keys) >= max(len(is_key) / rate / _KEY_FRAME_SECONDS, FRAMES_PER_CLIP):
        stream.codec_context.skip_frame = "NONKEY"
        nearest = set(keys[abs(keys - wanted[:, None]).argmin(axis=1)].tolist())
        packets = (packet for at, packet in enumerate(_packets(stream)) if at in nearest)
        yield from (frame for _, frame in _decoded(stream, packets))
        return
    stream.codec_context.skip_frame, stream.codec_context.thread_type, taken = "NONREF", "AUTO", 0
    for at, frame in _decoded(stream, _packets(stream)):
        if taken < len(wanted) and at >= wanted[taken]:
            taken = int(wanted.searchsorted(at, "right"))
            yield frame


def _decoded(stream: Any, packets: Iterator[Any]) -> Iterator[tuple[int, Any]]:
    """Each frame that can be decoded, with the number of its packet."""
    for at, packet in enumerate(chain(packets, [None])):  # None brings out the last frames.
        with suppress(importlib.import_module("av").FFmpegError):
            yield from ((at, frame) for frame in stream.codec_context.decode(packet))
