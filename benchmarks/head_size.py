"""Fitting the default head to very many sequences, on random features."""

import tempfile
import threading
import time

from benchmarks.measure import Bench, call, show

SIZES = (250_000, 2_500_000)
_WIDTH, _LABELS, _CHUNK = 1536, 54, 50_000


def fit(count_text: str, folder: str) -> None:
    """Print the seconds that the fit took, and the most memory that was not backed by a file."""
    import numpy as np
    import pandas as pd
    import psutil

    from trapline.data.frames import make_frames
    from trapline_train.datasets.dataset import Dataset
    from trapline_train.heads.sequence_model import fit_sequence_model
    from trapline_train.recipes.recipe import HeadSettings

    count, random = int(count_text), np.random.default_rng(0)
    labels, looks = random.integers(_LABELS, size=count), random.normal(size=(_LABELS, _WIDTH))
    noise = 4 * random.standard_normal((_CHUNK, _WIDTH), np.float32)
    # Large arrays are backed by a file, as saved features are. One stands for all three kinds.
    with tempfile.TemporaryFile(dir=folder) as file:
        vectors = np.memmap(file, np.float16, "w+", shape=(count, _WIDTH))
    for start in range(0, count, _CHUNK):
        vectors[start : start + _CHUNK] = looks[labels[start : start + _CHUNK]].astype("f4") + noise
    unknown, numbers = np.full(count, np.nan, np.float32), pd.Series(np.arange(count))
    half = vectors[:, : _WIDTH // 2]
    arrays = {"crops": vectors, "whole": half, "captioned": half, "scenes": vectors[:, :48]}
    arrays |= {"motion": np.ones(count, "f4"), "hour": unknown, "found": np.ones(count, "f4")}
    arrays["detected"] = np.column_stack([unknown] * 3)
    ids = numbers.astype("str").str.zfill(7)
    times = pd.Timestamp(2010, 1, 1) + pd.to_timedelta(numbers * 101, "s")
    frames = make_frames(ids, ids, ids, times, (numbers // 100 % 225).astype("str"))
    targets = np.eye(_LABELS, dtype=np.uint8)[labels]
    dataset = Dataset(folder, "hakuna", frames, tuple(map(str, range(_LABELS))), targets, True)
    looks = looks[:, : _WIDTH // 2]
    captions = (looks / np.linalg.norm(looks, axis=1, keepdims=True)).astype("f4")

    arguments = dataset, arrays, HeadSettings(), 0, None, None, captions
    worker, started, peak = (
        threading.Thread(target=fit_sequence_model, args=arguments),
        time.monotonic(),
        0,
    )
    worker.start()
    while worker.is_alive():
        memory = psutil.Process().memory_info()
        peak = max(peak, memory.rss - memory.shared)
        worker.join(0.05)
    print(f"{time.monotonic() - started:.0f} {peak / 1e9:.1f}")


def head_size(bench: Bench) -> None:
    rows = [(f"{n:,}", *call("head_size:fit", n, bench.out).output.split()) for n in SIZES]
    show(("Sequences", "Seconds", "Peak GB"), rows)
