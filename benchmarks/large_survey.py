"""Reviewing and writing a very large survey. Its tables are made up, and its photos are real."""

import json
import shutil
import signal
import subprocess
import time
from pathlib import Path

from benchmarks.measure import TRAPLINE, Bench, call, show

_SPECIES, _CAMERAS, _FRAMES, _EXAMPLES, _CHECKED = 54, 200, 3, 2048, 0.3


def fabricate(out: str, originals: str, bursts_text: str) -> None:
    """Make a survey as `predict` leaves it, in which 30% of the bursts are then decided."""
    import numpy as np
    import pandas as pd

    from trapline.models.heads import softmax, unit
    from trapline_survey.decisions.store import Author, Decision, Store
    from trapline_survey.folder import DECISIONS, SNAPSHOT, Record, write_record
    from trapline_survey.learning.looks import WIDTH, Looks
    from trapline_survey.snapshot import Snapshot, write_snapshot
    from trapline_train.datasets.serengeti import SERENGETI_LABELS

    survey, count, random = Path(out), int(bursts_text), np.random.default_rng(0)
    labels, files = (
        pd.Index(SERENGETI_LABELS),
        [bytes(p) for p in sorted(Path(originals).iterdir())],
    )
    truth = random.integers(_SPECIES, size=_EXAMPLES + count)
    truth[_EXAMPLES:][random.random(count) < 0.5] = labels.get_loc("empty")
    places = random.standard_normal((len(truth), WIDTH), np.float32)
    places = unit(places + 0.6 * random.standard_normal((_SPECIES, WIDTH), np.float32)[truth])
    looks = Looks(places.astype("f2"), np.ones(len(truth), "f4"), truth[:_EXAMPLES])
    truth = truth[_EXAMPLES:]
    chances = softmax(
        2 * random.standard_normal((count, _SPECIES), "f4")
        + 6 * np.eye(_SPECIES, dtype="f4")[truth]
    )
    rows = np.arange(count * _FRAMES)
    burst = rows // _FRAMES
    camera = "camera" + pd.Series(burst * _CAMERAS // count).astype("str")
    seconds = np.cumsum(random.exponential(5000, count)) % (count // _CAMERAS * 5000)
    times = pd.Timestamp(2024, 1, 1) + pd.to_timedelta(seconds.round()[burst] + rows % _FRAMES, "s")
    confidence = chances.max(axis=1)[burst]
    photos = pd.DataFrame(
        {
            "file_name": camera + "/DCIM/100RECNX/IMG_" + pd.Series(rows).astype("str") + ".JPG",
            "odd_path": [files[row % len(files)] for row in rows],
            "burst": burst,
            "camera": camera,
            "datetime": times.as_unit("us"),
            "taken": times.as_unit("us"),
            "picture": random.integers(1, 2**62, len(rows)),
            "fingerprint": 1,
            "tail_hash": 0,
            "has_distinctive_tail": False,
            "label": labels[chances.argmax(axis=1)[burst]],
            "confidence": confidence,
            "doubts": np.where(confidence < 0.9, "low confidence", ""),
        }
    ).assign(position=0, time_fault="", damage="", status="ok", by_detector=False, has_record=False)
    boxes = pd.DataFrame({"row": np.flatnonzero(labels[truth] != "empty") * _FRAMES})
    boxes = boxes.assign(x=0.3, y=0.3, width=0.2, height=0.2, confidence=0.9, kind="animal")
    table = pd.DataFrame(chances, columns=labels)
    snapshot = Snapshot(
        Path(originals), "", [], photos, boxes.assign(counts=True), table, None, looks
    )
    write_snapshot(survey / SNAPSHOT, snapshot)
    write_record(survey, Record(originals))
    decided = np.flatnonzero((random.random(count) < _CHECKED)[burst])
    decisions = [Decision(row, {labels[truth[burst[row]]]: None}) for row in decided]
    Store(survey / DECISIONS).add(Author("benchmark"), photos, decisions)


def time_refit(out: str) -> None:
    from threadpoolctl import threadpool_limits

    from trapline_survey.review.session import BLAS_THREADS, Session

    session, started = Session(Path(out), str), time.monotonic()
    with threadpool_limits(BLAS_THREADS, user_api="blas"):
        session.learn()
    print(f"{time.monotonic() - started:.1f}")


def use_the_page(out: str) -> None:
    """Print the seconds to the first photo, each further burst's milliseconds, and the memory."""
    from playwright.sync_api import sync_playwright

    next_photo = """() => new Promise((resolve) => {
        const view = document.getElementById("single"), before = view.dataset.burst;
        const started = performance.now();
        new MutationObserver((_, self) => {
            if (!view.dataset.burst || view.dataset.burst === before) return;
            self.disconnect();
            resolve(performance.now() - started);
        }).observe(view, { attributes: true });
        document.body.dispatchEvent(new KeyboardEvent("keydown", { key: "1", bubbles: true }));
    })"""
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        command, started = [*TRAPLINE, "review", out, "--no-browser"], time.monotonic()
        server = subprocess.Popen(
            command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True
        )
        page.goto(server.stdout.readline().split()[-1])
        page.wait_for_selector("#single[data-burst]:not([data-burst=''])")
        opened, waits = time.monotonic() - started, []
        for _ in range(40):
            time.sleep(0.7)  # A quick person's pace. The server is refitting for much of the time.
            waits.append(page.evaluate(next_photo))
        status = Path(f"/proc/{server.pid}/status").read_text().split()
        server.send_signal(signal.SIGKILL)
    print(json.dumps([opened, sorted(waits), int(status[status.index("VmHWM:") + 1]) * 1024 / 1e9]))


def _fabricated(bench: Bench, bursts: int) -> Path:
    shutil.rmtree(out := bench.out / "large-survey", ignore_errors=True)
    call("large_survey:fabricate", out, bench.samples / "originals", bursts)
    return out


def large_review(bench: Bench) -> None:
    out = _fabricated(bench, 200_000)
    opened, waits, gigabytes = json.loads(call("large_survey:use_the_page", out).output)
    rows = [
        ("From the command to the first photo", f"{opened:.1f} s"),
        ("From a key to the next photo: median", f"{waits[len(waits) // 2]:.0f} ms"),
        ("The same, 9 times in 10", f"{waits[len(waits) * 9 // 10]:.0f} ms"),
        ("A refit", f"{call('large_survey:time_refit', out).output.strip()} s"),
        ("The server's peak memory", f"{gigabytes:.2f} GB"),
    ]
    show(("200,000 bursts, 30% checked", ""), rows)


def large_outputs(bench: Bench) -> None:
    """Every table and the report of a million photos, and then a Camtrap DP package too."""
    out, rows = _fabricated(bench, 333_334), []
    for title in ("The tables and the report", "With Camtrap DP"):
        done = call("large_survey:write", out)
        rows.append((title, f"{done.seconds:.0f}", f"{done.gigabytes:.2f}"))
        places = "".join(f"camera{number} = [51, 4]\n" for number in range(_CAMERAS))
        answers = 'title = "a"\ncontact = "b"\nutc_offset = "+01:00"\nsampling_design = "targeted"'
        (out / "project.toml").write_text(f"{answers}\n[stations]\n{places}")
    show(("A million photos, 30% checked", "Seconds", "Peak GB"), rows)


def write(out: str) -> None:
    from trapline_harness.survey_outputs import rewrite_outputs

    rewrite_outputs(Path(out))
