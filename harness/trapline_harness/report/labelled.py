"""The report where the truth is known: how good the model is, and where it goes wrong."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from trapline.arrays import Floats
from trapline.data.time_faults import exact_times
from trapline_harness.report.page import MAX_LABELS, write_page
from trapline_harness.report.pictures import plot, thumbnails
from trapline_harness.summaries import figure_names
from trapline_survey.person_evidence import is_person_or_vehicle, mark_probable_people
from trapline_train.datasets.dataset import MAY_SHOW_PERSON
from trapline_train.evaluation.figures import Evaluation, figures_of
from trapline_train.evaluation.metrics import row_losses, top_is_right
from trapline_train.storage.run_folder import History

_MISTAKES, _DAY_HOURS = 16, (6, 17)


def write_labelled_report(path: Path, evaluation: Evaluation) -> None:
    labels, truth = evaluation.truth.columns, evaluation.truth.to_numpy()
    chances, figures = evaluation.probabilities, figures_of(evaluation)
    called, right = chances.argmax(axis=1), top_is_right(truth, chances)
    results = pd.DataFrame(
        {
            "actual": labels[np.where(right, called, truth.argmax(axis=1))],
            "called": labels[called],
            "confidence": chances.max(axis=1),
            "right": right,
            "loss": row_losses(truth, chances, evaluation.leaderboard),
        },
        evaluation.truth.index,
    )
    by_label = _summary(results, results["actual"]).reindex(labels, fill_value=0)
    if not evaluation.labels_only:
        by_label["loss"] = pd.Series(figures["loss_per_class"])
    plots = _curves(evaluation.history)
    if not evaluation.labels_only:
        plots = {"Calibration": _calibration(truth, chances), "Review": _review(results)} | plots
    write_page(
        path,
        "labelled.html",
        title=evaluation.title,
        caveat=evaluation.caveat,
        with_loss=not evaluation.labels_only,
        figures=figures,
        by_species=None if evaluation.leaderboard else _by_species(results),
        names=figure_names(evaluation.leaderboard),
        plots=plots,
        groups={"label": by_label.sort_values("loss", ascending=False)}
        | _groups(results, evaluation.frames),
        confusions=_confusions(results),
        mistakes=_mistakes(results, evaluation),
    )


def _summary(results: pd.DataFrame, key: pd.Series) -> pd.DataFrame:
    summary = results.groupby(key).agg(
        number=("right", "size"), accuracy=("right", "mean"), loss=("loss", "mean")
    )
    return summary.sort_values("loss", ascending=False)


def _by_species(results: pd.DataFrame) -> pd.DataFrame:
    """How often each species was found, and how often a call of it was right."""
    table = _summary(results, results["actual"]).sort_values("number", ascending=False)
    return table.assign(precision=results.groupby("called")["right"].mean())


def _groups(results: pd.DataFrame, frames: pd.DataFrame | None) -> dict[str, pd.DataFrame]:
    if frames is None:
        return {}
    firsts = frames.drop_duplicates("sequence").set_index("sequence").reindex(results.index)
    hour = exact_times(firsts).dt.hour
    light = hour.between(*_DAY_HOURS).map({True: "day (6 to 18 h)", False: "night"})
    keys = {"camera": firsts["location"].replace("", None), "time of day": light[hour.notna()]}
    return {name: _summary(results, key) for name, key in keys.items() if key.count()}


def _confusions(results: pd.DataFrame) -> pd.DataFrame:
    involved = pd.concat([results["actual"], results["called"]]).value_counts()
    shown = sorted(involved.index[:MAX_LABELS])
    counts = results.groupby(["actual", "called"]).size().unstack(fill_value=0)
    return counts.reindex(index=shown, columns=shown, fill_value=0)


def _calibration(truth: Any, chances: Floats) -> str:
    bins = (chances.ravel() * 10).astype(np.int8).clip(max=9)
    sizes = np.bincount(bins)
    stated, seen = (
        np.bincount(bins, x.ravel())[sizes > 0] / sizes[sizes > 0] for x in (chances, truth)
    )
    points = np.column_stack([stated, seen]).tolist()
    return plot({"": points}, "Stated probability", "Share that was true", diagonal=True)


def _review(results: pd.DataFrame) -> str:
    right = results.sort_values("confidence", ascending=False)["right"].to_numpy()
    accepted = np.arange(1, len(right) + 1)
    points = np.column_stack([accepted / len(right), right.cumsum() / accepted])
    shown = points[:: len(points) // 200 + 1].tolist()
    return plot({"": shown}, "Share accepted unseen, surest first", "Accuracy of those")


def _curves(history: History | None) -> dict[str, str]:
    if not history or not history.training_loss:
        return {}
    losses = {"training": history.training_loss, "validation": history.validation_loss}
    curves = {"Training": plot(losses, "Epochs", "Loss per frame")}
    if history.validation_accuracy:
        curves["Validation"] = plot({"": history.validation_accuracy}, "Epochs", "Frame accuracy")
    return curves


def _may_show_person(frames: pd.DataFrame, labels: list[str], is_probable: bool) -> bool:
    box_kinds = [box.kind for boxes in frames["boxes"].dropna() for box in boxes]
    is_flagged = MAY_SHOW_PERSON in frames and frames[MAY_SHOW_PERSON].any()
    return bool(is_probable or is_flagged or any(map(is_person_or_vehicle, labels + box_kinds)))


def _mistakes(results: pd.DataFrame, evaluation: Evaluation) -> list[dict[str, Any]]:
    frames, mistakes = evaluation.frames, []
    is_probable = pd.Series(
        mark_probable_people(evaluation.probabilities, evaluation.truth.columns), results.index
    )
    for sequence, row in results[~results["right"]].nlargest(_MISTAKES, "loss").iterrows():
        present = evaluation.truth.loc[sequence]
        burst = None if frames is None else frames[frames["sequence"].eq(sequence)]
        labels = [*present.index[present > 0], row["called"]]
        pictures = []
        if burst is not None and not _may_show_person(burst, labels, is_probable[sequence]):
            pictures = thumbnails(burst, evaluation.found, most=1)
        actual = " and ".join(present.index[present > 0]) or "unlabelled"
        mistakes.append({**row, "sequence": sequence, "actual": actual, "pictures": pictures})
    return mistakes
