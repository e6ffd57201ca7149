"""What a data set holds, and what is wrong with it, before a long run."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from trapline.data.frames import sequence_edges
from trapline.data.time_faults import count_time_faults
from trapline.imaging.photos import load_photo
from trapline.prediction.work import STATUS, TEXT, Arrays, Work, join, run_here, with_progress
from trapline.system.hardware import cpu_count
from trapline_harness.summaries import text_table
from trapline_train.datasets.content_hash import NO_HASH, compute_content_hash
from trapline_train.datasets.dataset import Dataset

_SHOWN = 20


class _Inspector:
    task_size = 16

    def __init__(self, _: Path) -> None:
        self.threads = cpu_count()

    def __call__(self, frames: pd.DataFrame) -> Arrays:
        statuses, prints = [], []
        for path, position in zip(frames["path"], frames["position"], strict=True):
            photo = load_photo(path, lambda size: 200 / min(size), position)
            statuses.append(photo.verdict)
            prints.append(compute_content_hash(path) ^ int(position) if photo.image else NO_HASH)
        return {
            STATUS: np.array(statuses, TEXT),
            "frame_print": np.array(prints, np.int64),
        }


def find_problems(dataset: Dataset) -> pd.DataFrame:
    """A row per damaged photo, and per copy of a photo that is in another sequence."""
    frames, work = dataset.frames, Work("Checking", _Inspector)
    arrays = join(with_progress(work.title, run_here(work, frames), len(frames)))
    verdicts = pd.Series(arrays[STATUS].tolist(), dtype="str").str.partition(": ")
    damaged = pd.DataFrame(
        {"file_name": frames["id"], "problem": verdicts[0], "detail": verdicts[2]}
    )
    prints = pd.Series(arrays["frame_print"])
    twins = frames[prints.duplicated(keep=False) & prints.ne(NO_HASH)]
    first = twins[["id", "sequence", "location", "season"]].groupby(prints).transform("first")
    detail = "the same picture as " + first["id"]
    for column in ("location", "season"):
        detail += np.where(twins[column].ne(first[column]), f", in another {column}", "")
    copies = pd.DataFrame({"file_name": twins["id"], "problem": "duplicate", "detail": detail})
    leaking = copies[twins["sequence"].ne(first["sequence"])]
    return pd.concat([damaged[damaged["problem"].ne("ok")], leaking], ignore_index=True)


def count_dataset(dataset: Dataset) -> dict[str, Any]:
    """The counts of `check --json`. Those by label, camera and season are of photos."""
    frames = dataset.frames

    def by(column: str) -> dict[str, int]:
        return dict(frames.groupby(column).size().drop("", errors="ignore").to_dict())

    return {
        "photos": len(frames),
        "sequences": len(sequence_edges(frames)) - 1,
        "with_time": int(frames["time"].count()),
        "with_box": int(dataset.has_box().sum()),
        "labels": dict(zip(dataset.labels, dataset.targets.sum(axis=0).tolist(), strict=True)),
        "cameras": by("location"),
        "seasons": by("season"),
    }


def describe_dataset(dataset: Dataset, problems: pd.DataFrame) -> str:
    frames, present = dataset.frames, dataset.sequence_labels()
    firsts = frames.iloc[sequence_edges(frames)[:-1]]
    places = firsts["location"].to_numpy()
    by_label = [
        (
            label,
            f"{photos:,}",
            f"{present[label].sum():,}",
            len({*places[present[label] > 0]} - {""}),
        )
        for label, photos in zip(dataset.labels, dataset.targets.sum(axis=0), strict=True)
    ]
    sections = [
        f"{dataset.source}: {dataset.layout} layout, {len(frames):,} photos in {len(present):,} "
        f"sequences, {frames['time'].count():,} with a time and "
        f"{dataset.has_box().sum():,} with a box.",
        *(f"{count:,} photos have {fault}." for fault, count in count_time_faults(frames).items()),
        text_table(("Label", "Photos", "Sequences", "Cameras"), by_label),
    ]
    for column, name in (("season", "Season"), ("location", "Camera")):
        counts = frames.groupby(column)["sequence"].agg(["size", "nunique"])
        rows = [(key or "unknown", f"{n:,}", f"{m:,}") for key, n, m in counts.itertuples()]
        sections.append(text_table((name, "Photos", "Sequences"), rows))
    if problems.empty:
        return "\n\n".join([*sections, "No missing, damaged or duplicated photos."])
    shown = problems.groupby("problem").head(_SHOWN)
    sections.append(text_table(("File", "Problem", "Detail"), shown.to_numpy().tolist()))
    counted = ", ".join(f"{n:,} {kind}" for kind, n in problems["problem"].value_counts().items())
    summary = f"Problems: {counted}."
    if "duplicate" in counted:
        summary += " A duplicate in another sequence can leak across a split."
    if len(shown) < len(problems):
        summary += " --out FILE.csv lists them all."
    return "\n\n".join([*sections, summary])
