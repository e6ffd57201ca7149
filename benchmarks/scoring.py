"""Packed zips beside the baselines, as whole processes on full-size photos."""

import shutil
import zipfile
from functools import cache, partial
from pathlib import Path
from statistics import median

from benchmarks.measure import TRAPLINE, Bench, Measured, call, measure, show

RECIPES = ("inceptionv3", "default", "fast")
_ROUNDS = 3


@cache
def _unpacked(bench: Bench, recipe: str) -> Path:
    archive, folder = bench.out / f"{recipe}.zip", bench.out / f"{recipe}-server"
    said = measure(*TRAPLINE, "pack", bench.trained(recipe), "--out", archive).output
    print(*(line for line in said.splitlines() if line.startswith("P")), sep="\n", end="\n\n")
    shutil.rmtree(folder, ignore_errors=True)
    with zipfile.ZipFile(archive) as opened:
        opened.extractall(folder)
    return folder


@cache
def _seven_packages(bench: Bench) -> str:
    """A Python with the runtime image's packages, and no others."""
    shutil.rmtree(folder := bench.out / "python", ignore_errors=True)
    return call("scoring:make_python", folder).output.strip()


def make_python(folder: str) -> None:
    from trapline_harness.smoke.environment import bare_python

    print(bare_python(Path(folder)))


def _run(bench: Bench, recipe: str, data: Path) -> Measured:
    folder = _unpacked(bench, recipe)
    (folder / "data").unlink(missing_ok=True)
    (folder / "data").symlink_to(data)
    return measure(_seven_packages(bench), "main.py", cwd=folder, PYTHONPATH="")


def zips(bench: Bench) -> None:
    """A machine's pace drifts, so each is held to the stock loop of its own round."""
    count = bench.photos
    data, singles = bench.repeated_photos(count), bench.repeated_photos(count // 3, 1)
    arguments = (bench.trained("inceptionv3") / "network.keras", data, bench.out / "baseline.csv")
    jobs = {
        "`tf.data`": (count, partial(call, "baselines:tf_data", *arguments)),
        "stock loop": (count, partial(call, "baselines:stock_loop", *arguments)),
    }
    for name, folder, photos in (("bursts", data, count), ("single frames", singles, count // 3)):
        for recipe in RECIPES:
            _unpacked(bench, recipe)
            jobs[f"`{recipe}` zip, {name}"] = photos, partial(_run, bench, recipe, folder)
    rounds = [{name: run() for name, (_, run) in jobs.items()} for _ in range(_ROUNDS)]
    paces = {name: [jobs[name][0] / each[name].seconds for each in rounds] for name in jobs}
    rows = []
    for name, own in paces.items():
        ratios = [pace / usual for pace, usual in zip(own, paces["stock loop"], strict=True)]
        ratio = f"{median(ratios):.2f}x ({min(ratios):.2f} to {max(ratios):.2f})"
        peak = max(each[name].gigabytes for each in rounds)
        rows.append((name, f"{median(own):.1f}", ratio, f"{peak:.2f}"))
    show((f"{count // 3:,} sequences", "Photos/s", "To the stock loop", "Peak GB"), rows)


def memory(bench: Bench) -> None:
    counts = bench.photos // 10, bench.photos
    peaks = [f"{_run(bench, 'default', bench.repeated_photos(n)).gigabytes:.2f}" for n in counts]
    show(("Peak GB", *(f"{n:,} photos" for n in counts)), [("`default` zip", *peaks)])


def predict(bench: Bench) -> None:
    """`predict` beside the zip. Each photo has a camera's folder, so none is in a burst."""
    counts, cards, rows = (bench.photos // 30, bench.photos // 3), bench.out / "cards", []
    for count in counts:
        data = bench.repeated_photos(count, 1)
        shutil.rmtree(cards, ignore_errors=True)
        for photo in data.glob("*.jpg"):
            (cards / photo.stem).mkdir(parents=True)
            (cards / photo.stem / photo.name).hardlink_to(photo)
        for recipe in RECIPES:
            shutil.rmtree(out := bench.out / "survey", ignore_errors=True)
            options = ("--out", out, "--camera-level=1")
            own = measure(*TRAPLINE, "predict", bench.trained(recipe), cards, *options)
            seconds = (f"{each.seconds:.1f}" for each in (_run(bench, recipe, data), own))
            rows.append((f"`{recipe}`", f"{count:,}", *seconds))
    show(("Seconds", "Photos", "The zip", "`predict`"), rows)


def ray(bench: Bench) -> None:
    run, counts, rows = bench.trained("fast"), (bench.photos // 10, 2 * bench.photos), []
    for name, options in (("plain", ()), ("`--ray local`", ("--ray=local",))):
        seconds = []
        for count in counts:
            shutil.rmtree(out := bench.out / "survey", ignore_errors=True)
            photos = bench.repeated_photos(count)
            seconds.append(
                measure(*TRAPLINE, "predict", run, photos, "--out", out, *options).seconds
            )
        pace = (counts[1] - counts[0]) / (seconds[1] - seconds[0])
        rows.append((name, *(f"{each:.1f} s" for each in seconds), f"{pace:.1f}"))
    show(("`predict`, `fast`", *(f"{n:,} photos" for n in counts), "Further images/s"), rows)
