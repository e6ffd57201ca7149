import os
import platform
import re
from pathlib import Path

import click

from benchmarks import large_survey, new_cameras, scoring
from benchmarks.accuracy_estimate import measure_estimate_coverage
from benchmarks.counting import counting
from benchmarks.gpu import time_gpu_scoring
from benchmarks.gpu_training import time_gpu_training
from benchmarks.head_size import head_size
from benchmarks.large_cards import large_repeat
from benchmarks.measure import Bench
from benchmarks.precision import precision
from benchmarks.reproduction import compare_reproduction
from benchmarks.reviewing import reviewing
from benchmarks.tables import tables
from benchmarks.training_input import training_input
from benchmarks.video import video
from trapline.system.hardware import cpu_count

USUAL = (scoring.zips, scoring.memory, scoring.predict, training_input, tables)
SLOW = (
    new_cameras.default,
    new_cameras.fast,
    new_cameras.accurate,
    new_cameras.names_alone,
    new_cameras.inceptionv3,
    precision,
    reviewing,
    measure_estimate_coverage,
    large_survey.large_review,
    large_survey.large_outputs,
    large_repeat,
    counting,
    video,
)
GPU = (time_gpu_scoring, time_gpu_training, compare_reproduction)
PARTS = {part.__name__: part for part in (*USUAL, scoring.ray, head_size, *SLOW, *GPU)}


def hardware() -> str:
    info = Path("/proc/cpuinfo").read_text() if platform.system() == "Linux" else ""
    name = re.search(r"model name\s*: (.*)", info)
    flags = sorted(
        set(re.findall(r"\b(avx2|avx512f|avx(?:512)?_vnni|avx512_bf16|amx_int8)\b", info))
    )
    return f"{name[1] if name else platform.processor()}, {cpu_count()} cores, {' '.join(flags)}"


@click.command()
@click.argument("parts", nargs=-1, type=click.Choice(list(PARTS)))
@click.option("--out", type=Path, required=True)
@click.option("--photos", type=click.IntRange(30), default=960, show_default=True)
def main(parts: tuple[str, ...], out: Path, photos: int) -> None:
    """Run the named benchmarks; by default, those of docs/speed.md."""
    if not os.environ.get("TRAPLINE_SAMPLES"):
        raise click.UsageError("Set TRAPLINE_SAMPLES to the sample data; see docs/development.md.")
    out.mkdir(parents=True, exist_ok=True)
    bench = Bench(out.resolve(), Path(os.environ["TRAPLINE_SAMPLES"]).resolve(), photos // 30 * 30)
    print(hardware(), end="\n\n", flush=True)
    for part in [PARTS[name] for name in parts] or USUAL:
        part(bench)


main()
