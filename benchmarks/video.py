"""Labelling 1080p H.264 clips, beside only decoding all of their frames."""

import shutil
from pathlib import Path

from benchmarks.measure import TRAPLINE, Bench, call, measure, show

_CLIPS, _SECONDS, _RATE = 16, 20, 30
# Trail cameras put a key frame every half second or second. x264 would put one every 250 frames.
_KEY_FRAME_GAPS = {"A key frame each second": _RATE, "Every 8 seconds": 250}


def make_clip(samples: str, out: str, key_frame_gap: str) -> None:
    """A burst of the samples, with the noise of a sensor, at a camera's bit rate."""
    import av
    import numpy as np
    from PIL import Image

    from trapline_train.datasets.reading import read_dataset

    frames = read_dataset(Path(samples, "missouri")).frames
    paths = frames["path"][frames["sequence"].eq(frames["sequence"].iloc[0])]
    noise = np.random.default_rng(0).integers(0, 6, (3, 1620, 1920), np.uint8)
    stills = (av.VideoFrame.from_image(Image.open(path).resize((1920, 1080))) for path in paths)
    planes = [each.to_ndarray(format="yuv420p") for each in stills]
    with av.open(out, "w") as container:
        options = {
            "preset": "veryfast",
            "g": key_frame_gap,
            "sc_threshold": "0",
            "bf": "0",
            "b": "10M",
        }
        stream = container.add_stream("libx264", _RATE, options, width=1920, height=1080)
        for at in range(count := _SECONDS * _RATE):
            plane = planes[at * len(planes) // count] + noise[at % len(noise)]
            container.mux(stream.encode(av.VideoFrame.from_ndarray(plane, "yuv420p")))
        container.mux(stream.encode())


def decode_everything(folder: str) -> None:
    import av

    from trapline.system.hardware import cpu_count
    from trapline.system.threads import in_threads

    def decode(path: Path) -> int:
        with av.open(path) as container:
            return sum(1 for _ in container.decode(video=0))

    print(sum(in_threads(decode, Path(folder).iterdir(), cpu_count())))


def video(bench: Bench) -> None:
    rows, cards, survey = [], bench.out / "clips", bench.out / "survey"
    for title, gap in _KEY_FRAME_GAPS.items():
        if not (clip := bench.out / f"clip-{gap}.mp4").exists():
            call("video:make_clip", bench.samples, clip, gap)
        for folder in (cards, survey):
            shutil.rmtree(folder, ignore_errors=True)
        cards.mkdir()
        for number in range(_CLIPS):
            (cards / f"{number}.mp4").hardlink_to(clip)
        own = measure(*TRAPLINE, "predict", bench.trained("default"), cards, "--out", survey)
        paces = (
            _CLIPS * _SECONDS / each.seconds
            for each in (own, call("video:decode_everything", cards))
        )
        rows.append((title, *(f"{pace:.0f}x" for pace in paces), f"{own.gigabytes:.2f}"))
    show(("Times real time", "`predict`, `default`", "Decoding every frame", "Peak GB"), rows)
