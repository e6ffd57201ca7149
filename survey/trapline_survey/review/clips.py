"""A clip in a form that every browser plays."""

import io
from fractions import Fraction
from functools import lru_cache
from itertools import chain
from pathlib import Path

import av

from trapline.imaging.clips import convert_to_upright_image, decode_all, get_frame_rate
from trapline.io.clips import open_clip

_WIDTH, _RATE, _MOST_SECONDS = 960, 15, 300
_OPTIONS = {"deadline": "realtime", "cpu-used": "16", "b": "2M", "g": "30"}


@lru_cache(maxsize=8)
def as_webm(path: Path) -> bytes:
    """Its first minutes without sound, or as much as comes before any damage."""
    contents, shown = io.BytesIO(), -1
    with open_clip(path) as stream, av.open(contents, "w", "webm") as container:
        stream.codec_context.thread_type = "AUTO"
        frames, rate = decode_all(stream), get_frame_rate(stream)
        if (first_frame := next(frames, None)) is None:
            raise ValueError("the video has no frame that can be decoded")
        # The output has no display matrix, so the rotation is applied to the pixels.
        upright_width, upright_height = convert_to_upright_image(first_frame).size
        width = min(_WIDTH, upright_width) // 2 * 2
        height = round(upright_height * width / upright_width / 2) * 2
        video = container.add_stream("libvpx", _RATE, _OPTIONS, width=width, height=height)
        for number, frame in enumerate(chain([first_frame], frames)):
            if (tick := int(number / rate * _RATE)) > _MOST_SECONDS * _RATE:
                break
            if tick > shown:
                upright = frame
                if frame.rotation:
                    upright = av.VideoFrame.from_image(convert_to_upright_image(frame))
                small, shown = upright.reformat(width, height, "yuv420p"), tick
                small.pts, small.time_base = tick, Fraction(1, _RATE)
                small.pict_type = av.video.frame.PictureType.NONE
                container.mux(video.encode(small))
        container.mux(video.encode())
    return contents.getvalue()
