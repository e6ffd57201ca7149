"""Repeating `predict` on a million files, as one does to add a card or to change an option.

The files are tiny, and their saved results are the `default` model's for the Serengeti sample,
over and over: predicting that many would take two cores all night.
"""

import io
import shutil
from collections.abc import Iterator
from datetime import datetime, timedelta
from pathlib import Path

from benchmarks.measure import TRAPLINE, Bench, call, measure, show

_CAMERAS, _BURSTS, _FRAMES, _PER_TASK = 200, 1667, 3, 3000
_EXIF_TIME = "%Y:%m:%d %H:%M:%S"


def write_cards(folder: str) -> None:
    import numpy as np
    from PIL import ExifTags, Image

    start, exif, contents = datetime(2024, 1, 1), Image.Exif(), io.BytesIO()
    exif[ExifTags.Base.DateTime] = start.strftime(_EXIF_TIME)
    Image.new("RGB", (32, 24), "gray").save(contents, "JPEG", exif=exif)
    blank, random = contents.getvalue(), np.random.default_rng(0)
    for camera in range(_CAMERAS):
        (card := Path(folder, f"camera{camera}/DCIM/100RECNX")).mkdir(parents=True, exist_ok=True)
        seconds = np.cumsum(60 + random.exponential(5000, _BURSTS)).repeat(_FRAMES)
        for at, second in enumerate(seconds):
            taken = (start + timedelta(seconds=second)).strftime(_EXIF_TIME)
            dated = blank.replace(start.strftime(_EXIF_TIME).encode(), taken.encode())
            (card / f"IMG_{at:04}.JPG").write_bytes(dated + f"{camera} {at}".encode())


def predict_once(run: str, sample: str, cards: str, out: str) -> None:
    import numpy as np
    import pandas as pd

    from trapline.data.frames import sequence_edges
    from trapline.prediction.work import Arrays, Work, join, run_here, task_rows
    from trapline_survey.predicting import predicted
    from trapline_train.datasets.reading import read_dataset

    def repeating(work: Work, frames: pd.DataFrame) -> Iterator[Arrays]:
        real = join(run_here(work, read_dataset(Path(sample)).frames))
        for rows in task_rows(frames, _PER_TASK):
            edges = sequence_edges(frames[rows])
            yield {
                name: each[np.arange(edges[-1] if "frame_" in name else len(edges) - 1) % len(each)]
                for name, each in real.items()
            }

    with predicted(Path(run), Path(cards), Path(out), {}, repeating):
        pass


def large_repeat(bench: Bench) -> None:
    run, cards, out = bench.trained("default"), bench.out / "large-cards", bench.out / "repeated"
    if not (cards / f"camera{_CAMERAS - 1}").exists():
        call("large_cards:write_cards", cards)
    shutil.rmtree(out, ignore_errors=True)
    (added := cards / "camera0/added.jpg").unlink(missing_ok=True)
    call("large_cards:predict_once", run, bench.samples / "serengeti", cards, out)
    command = *TRAPLINE, "predict", run, cards, "--out", out
    done = {"With another gap": measure(*command, "--event-gap=1h")}
    shutil.copyfile(min((bench.samples / "originals").iterdir()), added)
    done["With one more photo"] = measure(*command)
    show(
        ("A million photos: `predict` again", "Seconds", "Peak GB"),
        [(title, f"{each.seconds:.0f}", f"{each.gigabytes:.2f}") for title, each in done.items()],
    )
