"""Showing and saving the results of cross-validation."""

from contextlib import AbstractContextManager
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from trapline.data.labels import EMPTY, label_columns
from trapline.io.tables import write_table
from trapline.prediction.work import require_photos
from trapline_harness.summaries import describe_scores, text_table
from trapline_train.datasets.dataset import frames_digest
from trapline_train.evaluation.figures import Evaluation, figures_of
from trapline_train.evaluation.metrics import row_losses, top_is_right
from trapline_train.experiments.cross_validation import PREDICTIONS, RECORD, CrossValidation
from trapline_train.runs.description import build_recipe_identity
from trapline_train.runs.request import Request
from trapline_train.storage.locks import claimed
from trapline_train.storage.run_folder import REPORT


def claimed_folder(request: Request, folds: NDArray[np.str_]) -> AbstractContextManager[None]:
    require_photos(request.dataset.frames)
    data = frames_digest(request.dataset.frames, request.dataset.targets, folds)
    identity = build_recipe_identity(request.recipe) | {"data or folds": data, "seed": request.seed}
    return claimed(request.out / RECORD, identity)


def save(request: Request, result: CrossValidation) -> None:
    from trapline_harness.report.labelled import write_labelled_report

    truth, frames = result.truth, request.dataset.frames
    table = pd.DataFrame(result.probabilities, truth.index, label_columns(truth.columns))
    write_table(request.out / PREDICTIONS, table.reset_index(), float_format="%.7g")
    evaluation = Evaluation(
        "Cross-validation",
        truth,
        result.probabilities,
        result.priors,
        frames,
        found=result.found,
        unseen=result.unseen,
        leaderboard=result.leaderboard,
    )
    write_labelled_report(request.out / REPORT, evaluation)


def figures(result: CrossValidation, per_image: bool) -> dict[str, Any]:
    truth, accepted = result.truth.to_numpy(), ~result.flagged
    losses = row_losses(truth, result.probabilities)
    right = top_is_right(truth, result.probabilities)
    found = figures_of(
        Evaluation(
            "",
            result.truth,
            result.probabilities,
            result.priors,
            unseen=result.unseen,
            leaderboard=result.leaderboard,
        )
    )
    if per_image:
        found["image_accuracy"] = float(result.image_is_right.mean())
    called_empty = np.asarray(result.truth.columns[result.probabilities.argmax(axis=1)] == EMPTY)
    for name, calls in (("animal", accepted & ~called_empty), ("empty", accepted & called_empty)):
        found[f"unflagged_{name}_accuracy"] = float(right[calls].mean()) if calls.any() else None
    return found | {
        "unflagged_share": float(accepted.mean()),
        "unflagged_accuracy": float(right[accepted].mean()) if accepted.any() else None,
        "folds": {
            str(name): {
                "sequences": int((own := result.folds == name).sum()),
                "agg_log_loss": float(losses[own].mean()),
                "accuracy": float(right[own].mean()),
            }
            for name in np.unique(result.folds)
        },
    }


def as_text(found: dict[str, Any]) -> str:
    rows = [
        (name, fold["sequences"], f"{fold['agg_log_loss']:.4f}", f"{fold['accuracy']:.1%}")
        for name, fold in found["folds"].items()
    ]
    flag = f"The review flag, set without each fold, passes {found['unflagged_share']:.1%}"
    if found["unflagged_accuracy"] is not None:
        flag += f", of which {found['unflagged_accuracy']:.1%} are right"
    animals, empties = found["unflagged_animal_accuracy"], found["unflagged_empty_accuracy"]
    if animals is not None and empties is not None:
        flag += f" ({animals:.1%} of animal calls, and {empties:.1%} of empty ones)"
    table = text_table(("Fold", "Sequences", "AggLogLoss", "Accuracy"), rows)
    kept = "as the file has them" if found["folds_by"] == "file" else f"whole {found['folds_by']}s"
    return f"The folds are {kept}.\n\n{table}\n\n{describe_scores(found)}\n\n{flag}."
