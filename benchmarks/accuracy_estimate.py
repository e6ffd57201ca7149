"""Whether the estimate of accuracy covers the truth, whatever order users work in."""

from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pandas as pd

from benchmarks.measure import Bench, show
from benchmarks.simulated_users import (
    PAGE_USERS,
    TABLE_USERS,
    Simulation,
    check_queue,
    skip_hard_bursts,
)
from trapline.data.labels import EMPTY
from trapline.models.head_files import load_head
from trapline.models.heads import Features
from trapline.models.model import Model
from trapline.prediction.pipeline import conclude
from trapline.prediction.work import run_here
from trapline_survey.files import describe_files
from trapline_survey.predicting import snapshot_of
from trapline_survey.snapshot import Snapshot
from trapline_train.datasets.reading import read_dataset
from trapline_train.evaluation.metrics import HUMAN_ACCURACY
from trapline_train.heads.features import extract
from trapline_train.recipes.recipe import load_recipe
from trapline_train.runs.from_names import train_from_names

RUN_COUNT, STEP_COUNT, LATER_STEP_COUNT, SAMPLE_COUNT = 20, 4, 1, 51
USERS = PAGE_USERS | TABLE_USERS


def predict_from_names(bench: Bench, name: str) -> tuple[Snapshot, np.ndarray]:
    """Return the sample `name` as a survey by a zero-shot model, and each burst's true label."""
    dataset = read_dataset(bench.samples / name)
    species, run = bench.out / f"{name}.txt", bench.out / f"{name}-by-name"
    species.write_text("\n".join(dataset.labels))
    model = Model(run, train_from_names(species, load_recipe("default"), run))
    frames = dataset.frames.join(describe_files(dataset.frames["id"], dataset.frames["path"]))
    (member,) = model.manifest.members
    arrays = extract(run, member, dataset.source, frames, run_here)
    head = load_head(model.head_file(member))
    arrays["probabilities"], arrays["unfamiliar"] = head(Features.from_arrays(arrays))
    snapshot = snapshot_of(run, model, dataset.source, conclude(model.manifest, frames, arrays))
    thresholds = model.manifest.review_below, model.manifest.review_empty_below
    snapshot = replace(snapshot, review_thresholds=thresholds)
    return snapshot, np.array(dataset.labels)[dataset.targets.argmax(axis=1)][snapshot.edges[:-1]]


def score_estimate(run: Simulation) -> dict[str, Any]:
    estimate, is_unchecked = run.guesses.estimate, ~run.ledger.decided.checked_bursts
    error_fraction = (~run.is_correct & is_unchecked).sum() / (run.y_true != EMPTY).sum()
    can_stop = estimate is not None and estimate.can_stop
    scores = {"can_stop": can_stop, "false_stop": can_stop and error_fraction > 1 - HUMAN_ACCURACY}
    if estimate is None or not estimate.is_informative:
        return scores | {"covered": np.nan, "width": np.nan}
    covered = estimate.low <= run.is_correct[is_unchecked].mean() + 1e-9 <= estimate.high + 2e-9
    return scores | {"covered": float(covered), "width": estimate.high - estimate.low}


def simulate_user(run: Simulation, user: str) -> list[dict[str, Any]]:
    """Work in the user's own order, check the random sample, and go on in that order."""
    rows = []

    def run_steps(step_count: int, stage: str) -> None:
        for _ in range(step_count):
            USERS[user](run)
            run.update_predictions()
            rows.append({"user": user, "stage": stage, **score_estimate(run)})

    run_steps(STEP_COUNT, "own order")
    answers = run.get_sample_answers(USERS[user] is skip_hard_bursts)
    run.check_sample(SAMPLE_COUNT, user in TABLE_USERS, answers)
    run.update_predictions()
    rows.append({"user": user, "stage": "sample", **score_estimate(run)})
    run_steps(LATER_STEP_COUNT, "later")
    return rows


def simulate_stopping(run: Simulation) -> dict[str, Any]:
    """Follow the queue until the estimate says that the user can stop."""
    while run.guesses.estimate and not run.guesses.estimate.can_stop:
        check_queue(run)
        run.update_predictions()
    return score_estimate(run) | {"checked": run.ledger.decided.checked_bursts.mean()}


def show_coverage(name: str, results: pd.DataFrame) -> None:
    rows = []
    for user, scores in results.groupby("user", sort=False):
        widths = scores.groupby("stage")["width"]
        estimate_fractions, mean_widths = widths.count() / widths.size(), widths.mean()
        cells = [
            f"{estimate_fractions[stage]:.0%}, {100 * mean_widths[stage]:.0f}"
            if estimate_fractions[stage]
            else "0%"
            for stage in ("own order", "sample", "later")
        ]
        coverage = f"{scores['covered'].mean():.0%} of {scores['covered'].count()}"
        rows.append((str(user), coverage, *cells))
    show((name.title(), "Coverage", "Own order: given, width", "After the sample", "Later"), rows)
    print(f"False stops: {results['false_stop'].sum()} of {results['can_stop'].sum()}.")


def measure_estimate_coverage(bench: Bench) -> None:
    for name in ("serengeti", "caltech"):
        snapshot, y_true = predict_from_names(bench, name)
        rows, stops = [], []
        for seed in range(RUN_COUNT):
            for user in (*USERS, None):
                with TemporaryDirectory(dir=bench.out) as directory:
                    run = Simulation(Path(directory), snapshot, y_true, seed)
                    if user:
                        rows += simulate_user(run, user)
                    else:
                        stops.append(simulate_stopping(run))
        show_coverage(name, pd.DataFrame(rows))
        table = pd.DataFrame(stops)
        print(
            f"By the queue alone, users can stop at {table['checked'].mean():.0%} checked; "
            f"false stops: {table['false_stop'].sum()} of {len(table)}.\n"
        )
