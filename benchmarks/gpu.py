"""Scoring and training on a GPU, beside the usual scripts. It needs Linux, PyTorch and timm."""

import os
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from benchmarks.measure import Bench, Measured, call, measure, show
from benchmarks.scoring import _unpacked

IMAGE_COUNT, CORE_COUNTS = 9990, (16, 6)


@contextmanager
def _limit_cores(core_count: int) -> Iterator[None]:
    """Restrict this process, and so its children, to `core_count` cores."""
    available = os.sched_getaffinity(0)
    if len(available) < core_count:
        raise SystemExit(f"This benchmark needs {core_count} cores; got {len(available)}.")
    os.sched_setaffinity(0, sorted(available)[:core_count])
    try:
        yield
    finally:
        os.sched_setaffinity(0, available)


def run_zip(zip_directory: Path, data_directory: Path, **environment: str) -> Measured:
    (zip_directory / "data").unlink(missing_ok=True)
    (zip_directory / "data").symlink_to(data_directory)
    result = measure(sys.executable, "main.py", cwd=zip_directory, PYTHONPATH="", **environment)
    if not environment and "on the GPU" not in result.output:
        raise SystemExit(f"{zip_directory} did not run on the GPU:\n{result.output}")
    return result


def time_scoring(
    bench: Bench, zip_directories: Mapping[str, Path], keras_network: Path, core_count: int
) -> None:
    """Time whole processes. `zip_directories` has the unpacked zip of each recipe."""
    data = bench.repeated_photos(IMAGE_COUNT)
    output = bench.out / "baseline.csv"
    decode = partial(call, "decoding:decode_images", zip_directories["default"] / "model", data)
    jobs = {f"`{name}` zip": partial(run_zip, path, data) for name, path in zip_directories.items()}
    jobs |= {
        "tuned PyTorch script": partial(call, "torch_baseline:score_images", data, output),
        "decoding alone, threads": partial(decode, "threads"),
        "decoding alone, processes": partial(decode, "processes"),
        "stock Keras loop": partial(call, "baselines:stock_loop", keras_network, data, output),
    }
    with _limit_cores(core_count):
        results = {name: run() for name, run in jobs.items()}
    rows = [
        (
            name,
            f"{result.seconds:.1f}",
            f"{IMAGE_COUNT / result.seconds:.0f}",
            f"{results['stock Keras loop'].seconds / result.seconds:.2f}x",
            f"{result.gigabytes:.1f}",
        )
        for name, result in results.items()
    ]
    show((f"{core_count} cores", "Seconds", "Images/s", "To the stock loop", "Peak GB"), rows)


def compare_with_cpu(bench: Bench, zip_directories: Mapping[str, Path]) -> None:
    """Compare each zip's probabilities on the GPU with LiteRT's, on the Serengeti sample."""
    import pandas as pd

    data = bench.out / "serengeti-test"
    if not data.exists():
        data.mkdir()
        source = bench.samples / "serengeti"
        table = pd.read_csv(source / "train_metadata.csv")
        table["file_name"] = f"{source}/" + table["file_name"]
        table.to_csv(data / "test_metadata.csv", index=False)
        (data / "submission_format.csv").symlink_to(source / "train_labels.csv")
    rows = []
    for name, directory in zip_directories.items():
        tables = []
        for environment in ({}, {"TRAPLINE_BACKEND": "litert"}):
            run_zip(directory, data, **environment)
            tables.append(pd.read_csv(directory / "submission.csv", index_col=0))
        gpu, cpu = tables
        largest = (gpu - cpu).abs().max(axis=1)
        agreement = gpu.idxmax(axis=1).eq(cpu.idxmax(axis=1)).mean()
        rows.append(
            (f"`{name}`", f"{largest.median():.4f}", f"{largest.max():.3f}", f"{agreement:.1%}")
        )
    show(("A row's largest difference, GPU to CPU", "Median", "Maximum", "Same top label"), rows)


def time_gpu_scoring(bench: Bench) -> None:
    zip_directories = {name: _unpacked(bench, name) for name in ("inceptionv3", "default")}
    compare_with_cpu(bench, zip_directories)
    keras_network = bench.trained("inceptionv3") / "network.keras"
    for core_count in CORE_COUNTS:
        time_scoring(bench, zip_directories, keras_network, core_count)
