"""Timing a whole process, and the inputs that the benchmarks share."""

import os
import shutil
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).parents[1]
TRAPLINE = (sys.executable, "-m", "trapline_harness")


@dataclass(frozen=True)
class Bench:
    out: Path
    samples: Path
    photos: int

    def trained(self, recipe: str) -> Path:
        """A run to time, from the Serengeti sample. A finished one is used again."""
        run, data = self.out / recipe, self.samples / "serengeti"
        # The baselines run no detector, and neither does this zip where detections are supplied.
        options = ["--epochs=1", "--set=finder=false"] if recipe == "inceptionv3" else []
        measure(*TRAPLINE, "train", data, "--out", run, "--recipe", recipe, *options)
        return run

    def repeated_photos(self, count: int, burst: int = 3) -> Path:
        """The full-size originals under `count` names, as a server's data/."""
        folder, originals = (
            self.out / f"photos-{count}-{burst}",
            sorted((self.samples / "originals").iterdir()),
        )
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(parents=True)
        for at in range(count):
            if at < len(originals):
                shutil.copyfile(originals[at], folder / f"{at}.jpg")
            else:
                (folder / f"{at}.jpg").hardlink_to(folder / f"{at % len(originals)}.jpg")
        rows = "".join(f"{at}.jpg,s{at // burst:06}\n" for at in range(count))
        (folder / "test_metadata.csv").write_text(f"file_name,seq_id\n{rows}")
        labels = (self.samples / "serengeti/train_labels.csv").read_text().splitlines()[0]
        rows = "".join(f"s{at:06}{',0.0' * labels.count(',')}\n" for at in range(count // burst))
        (folder / "submission_format.csv").write_text(f"{labels}\n{rows}")
        return folder


@dataclass(frozen=True)
class Measured:
    seconds: float
    gigabytes: float
    output: str


def measure(*command: object, cwd: Path = ROOT, **environment: str) -> Measured:
    with tempfile.TemporaryFile("w+") as log:
        started = time.monotonic()
        process = subprocess.Popen(
            list(map(str, command)), cwd=cwd, env=os.environ | environment, stdout=log, stderr=log
        )
        _, process.returncode, usage = os.wait4(process.pid, 0)
        seconds = time.monotonic() - started
        log.seek(0)
        output = log.read()
    if process.returncode:
        raise SystemExit(f"{' '.join(map(str, command))} failed:\n{output}")
    return Measured(seconds, usage.ru_maxrss * 1024 / 1e9, output)


def call(function: str, *arguments: object, **environment: str) -> Measured:
    """Run `benchmarks.module:function` in a process of its own."""
    code = f"import pkgutil, sys; pkgutil.resolve_name('benchmarks.{function}')(*sys.argv[1:])"
    return measure(sys.executable, "-c", code, *arguments, cwd=ROOT, **environment)


def show(header: tuple[str, ...], rows: list[tuple[str, ...]]) -> None:
    """Written out here, as importing pandas would count toward each child's peak memory."""
    lines = [header, ("---",) * len(header), *rows]
    print("\n".join(f"| {' | '.join(line)} |" for line in lines), end="\n\n", flush=True)
