"""Reporting which images a run trained on, and whether it beats the class priors."""

from collections.abc import Mapping
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from trapline.data.frames import sequence_edges
from trapline.imaging.photos import load_photo
from trapline.models.heads import Features
from trapline.prediction.work import STATUS, Arrays, is_usable
from trapline.system.console import log
from trapline.system.hardware import cpu_count
from trapline.system.threads import in_threads
from trapline_train.datasets.dataset import Dataset
from trapline_train.datasets.splits import Split
from trapline_train.evaluation.figures import Evaluation
from trapline_train.evaluation.metrics import row_losses
from trapline_train.storage.run_folder import read_history


class ImageCounts(NamedTuple):
    """The `images` and `sequences` that a model was fitted to, and the other images by reason."""

    images: int
    sequences: int
    excluded: Mapping[str, int]


def count_head_images(dataset: Dataset, arrays: Arrays) -> ImageCounts:
    """Count for a head, whose final fit includes the validation rows."""
    has_label = dataset.sequence_labels().to_numpy().any(axis=1)
    is_fitted = Features.from_arrays(arrays).is_usable() & has_label
    is_readable = is_usable(arrays[STATUS])
    is_trained = is_readable & np.repeat(is_fitted, np.diff(sequence_edges(dataset.frames)))
    excluded = {
        "unreadable": int((~is_readable).sum()),
        "without a label": int((is_readable & ~is_trained).sum()),
    }
    return ImageCounts(int(is_trained.sum()), int(is_fitted.sum()), excluded)


def count_fine_tuning_images(dataset: Dataset, split: Split, run_directory: Path) -> ImageCounts:
    history = read_history(run_directory)
    unreadable_count = history.skipped_frames if history else 0
    frames = dataset.frames.loc[split.training, ["sequence", "path", "position"]]
    excluded = {
        "used for validation": int(split.validation.sum()),
        "unreadable": unreadable_count,
        "dropped from validation, as duplicates or as labels with no training image": int(
            (~split.training & ~split.validation).sum()
        ),
    }
    sequence_count = _count_readable_sequences(frames, unreadable_count)
    return ImageCounts(len(frames) - unreadable_count, sequence_count, excluded)


def _count_readable_sequences(frames: pd.DataFrame, unreadable_count: int) -> int:
    """Count the sequences with a readable image. Only one of few enough images can have none."""
    paths, positions = frames["path"].array, frames["position"].array

    def has_readable_image(rows: range) -> bool:
        return len(rows) > unreadable_count or any(
            load_photo(paths[row], lambda _: 0.01, positions[row]).image for row in rows
        )

    sequences = (range(start, stop) for start, stop in pairwise(sequence_edges(frames)))
    if not unreadable_count:
        return sum(1 for _ in sequences)
    return sum(in_threads(has_readable_image, sequences, cpu_count()))


def log_image_counts(counts: ImageCounts, excluded_before_training: Mapping[str, int]) -> None:
    excluded = {**excluded_before_training, **counts.excluded}
    reasons = "; ".join(f"{count:,} {reason}" for reason, count in excluded.items() if count)
    log.info(
        "Trained on %s of %s images.%s",
        f"{counts.images:,}",
        f"{counts.images + sum(excluded.values()):,}",
        f" Excluded: {reasons}." if reasons else "",
    )


def warn_if_worse_than_priors(evaluation: Evaluation) -> None:
    assert evaluation.priors is not None
    y_true = evaluation.truth.to_numpy()
    model_loss, prior_loss = (
        row_losses(y_true, probabilities, evaluation.leaderboard).mean()
        for probabilities in (
            evaluation.probabilities,
            np.broadcast_to(evaluation.priors, y_true.shape),
        )
    )
    if not model_loss < prior_loss:
        log.warning(
            "The model is no better than the class priors on its %d validation sequences: %s is "
            "%.4f, and %.4f for the priors. Do not rely on it; check the labels, or try more "
            "data, more epochs or another recipe.",
            len(y_true),
            "log loss" if evaluation.leaderboard == "log_loss" else "AggLogLoss",
            model_loss,
            prior_loss,
        )
