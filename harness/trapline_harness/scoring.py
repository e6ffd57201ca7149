"""Joining a submission to its labels, and to what `holdout` and `smoke` left beside them."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from trapline.arrays import Flags, Floats, Indices
from trapline.data import coco, competition
from trapline.data.detections import attach_detections, find_detections
from trapline.data.labels import label_key, merge_spellings
from trapline.io.files import parse_versioned
from trapline.io.tables import id_heading, read_by_id, read_table
from trapline.models.model import MANIFEST
from trapline.system.console import log
from trapline_harness import holdout
from trapline_harness.answer_scoring import Answers, match_entries
from trapline_schema.errors import name_some
from trapline_schema.manifest import Bursts, Manifest
from trapline_schema.tables import (
    ID_MAP,
    PRIORS,
    SEQUENCE_LABELS,
    SEQUENCE_PROBABILITIES,
)
from trapline_train.datasets.dataset import Metric
from trapline_train.datasets.spreadsheets import unquote_formulas, write_spreadsheet
from trapline_train.evaluation.figures import Evaluation
from trapline_train.evaluation.metrics import has_one_label_each, row_losses, top_is_right
from trapline_train.storage.run_folder import read_history
from trapline_train.storage.stored_models import read_manifest


def evaluate(
    submission: Path, labels: Path, run: Path | None, label_answers: Answers | None
) -> Evaluation:
    """Join a submission to its labels, with a caveat if the model was trained on them.

    `label_answers` is None for a submission of probabilities.
    """
    per_image = label_answers is not None
    if label_answers:
        truth, answers = _encode_one_hot(label_answers, labels)
    else:
        truth, answers = _read_probabilities(submission, labels)
    record = _holdout_record(labels)
    beside = submission.parent if (submission.parent / MANIFEST).exists() else None
    manifest = read_manifest(source) if (source := run or beside) else None
    caveat = _overlap(manifest, record, truth.index) if manifest else ""
    priors = None
    if record:
        priors = read_table(labels.with_name(holdout.PRIORS), PRIORS).set_index("label")["prior"]
    elif manifest and not caveat:
        priors = pd.Series(manifest.priors, _list_answer_keys(manifest, truth, per_image))
    evaluation = Evaluation(
        f"{submission.name} against {labels.name}",
        truth,
        answers,
        None if priors is None else _in_order(priors, truth.columns),
        history=read_history(run) if run else None,
        caveat=caveat,
        labels_only=per_image,
        unseen=_of_unseen_species(manifest, truth, per_image) if manifest else None,
        sequences=_sequence_numbers(labels, truth.index) if per_image else None,
        leaderboard="accuracy" if per_image else _leaderboard(labels, truth),
    )
    return evaluation if per_image or truth.shape[1] > 1 else _add_negative_class(evaluation)


def _add_negative_class(evaluation: Evaluation) -> Evaluation:
    """Add the complement of a sole probability column, so that each row has a true label."""
    truth, probabilities, priors = evaluation.truth, evaluation.probabilities, evaluation.priors
    return replace(
        evaluation,
        truth=truth.assign(**{f"not {truth.columns[0]}": 1 - truth.iloc[:, 0]}),
        probabilities=np.hstack([probabilities, 1 - probabilities]),
        priors=None if priors is None else np.hstack([priors, 1 - priors]),
        unseen=None,
        leaderboard="agg_log_loss",
    )


def _leaderboard(labels: Path, truth: pd.DataFrame) -> Metric:
    if competition.is_hakunas(id_heading(labels)) or not has_one_label_each(truth.to_numpy()):
        return "agg_log_loss"
    return "log_loss"


def write_losses(path: Path, evaluation: Evaluation) -> None:
    """A row for each sequence, the costliest first. The mean of `loss` is the leaderboard's."""
    truth, chances = evaluation.truth, evaluation.probabilities
    present, labels = truth.to_numpy() > 0, truth.columns
    right = top_is_right(truth.to_numpy(), chances)
    losses = row_losses(truth.to_numpy(), chances, evaluation.leaderboard)
    table = pd.DataFrame(
        {
            "loss": (~right).astype(float) if evaluation.labels_only else losses,
            "label": [" and ".join(labels[row]) for row in present],
            "called": labels[chances.argmax(axis=1)],
            "confidence": chances.max(axis=1),
        },
        truth.index,
    )
    write_spreadsheet(path, table.sort_values("loss", ascending=False, kind="stable").reset_index())


def _list_answer_keys(manifest: Manifest, truth: pd.DataFrame, per_image: bool) -> list[str]:
    """The model's labels as the columns of `truth` have them: by category id, or by name."""
    uses_ids = per_image and truth.columns.isin(manifest.category_ids.values()).any()
    return [manifest.category_ids.get(name, name) if uses_ids else name for name in manifest.labels]


def _of_unseen_species(manifest: Manifest, truth: pd.DataFrame, per_image: bool) -> Flags:
    """Mark the rows whose labels had no examples in the model's training."""
    pairs = zip(manifest.labels, _list_answer_keys(manifest, truth, per_image), strict=True)
    keys = {label_key(key) for label, key in pairs if label not in manifest.unseen_labels}
    return np.asarray(~truth.loc[:, truth.columns.map(label_key).isin(keys)].any(axis=1))


def _sequence_numbers(labels: Path, ids: pd.Index) -> Indices | None:
    """Number each photo's sequence, so that intervals can resample whole sequences."""
    places = (labels.parent / holdout.DATA, labels.parent)
    for path in filter(Path.exists, (folder / coco.IWILDCAM_TEST for folder in places)):
        sequences = coco.read_test(path, Bursts())[0].set_index("id")["sequence"].reindex(ids)
        return np.asarray(sequences.fillna(ids.to_series()).factorize()[0])
    log.warning(
        "There is no %s beside %s to say which photos are one sequence. The intervals take each "
        "photo as independent, and may be too narrow.",
        coco.IWILDCAM_TEST,
        labels,
    )
    return None


def _in_order(priors: pd.Series, labels: pd.Index) -> Floats:
    folded = priors.groupby(label_key).sum().reindex(labels.map(label_key))
    return np.asarray(folded.fillna(priors.min()), np.float64)


def _read_probabilities(submission: Path, labels: Path) -> tuple[pd.DataFrame, Floats]:
    with ThreadPoolExecutor() as pool:
        schemas = SEQUENCE_LABELS, SEQUENCE_PROBABILITIES
        truth, answers = pool.map(read_by_id, (labels, submission), schemas)
    for table in (truth, answers):  # What `predict` wrote for spreadsheets is scored too.
        table.columns = unquote_formulas(table.columns)
    truth, answers = merge_spellings(truth), merge_spellings(answers)
    given, wanted = answers.columns.map(label_key), truth.columns.map(label_key)
    columns = match_entries("labels", given, wanted, submission)
    ids = (unquote_formulas(table.index) for table in (answers, truth))
    rows = match_entries("ids", next(ids), next(ids), submission)
    return truth, answers.to_numpy(np.float64)[rows][:, columns]


def _encode_one_hot(label_answers: Answers, labels: Path) -> tuple[pd.DataFrame, Floats]:
    truth, answers = label_answers.y_true, label_answers.y_pred
    categories = pd.Index(sorted({*truth, *answers}))
    if _holdout_record(labels):  # so that the likeliest category by the priors is among them
        known = read_table(labels.with_name(holdout.PRIORS), PRIORS)["label"]
        categories = categories.union(known)
    one_hot = np.eye(len(categories), dtype=np.uint8)
    table = pd.DataFrame(one_hot[categories.get_indexer(truth)], truth.index, categories)
    return table, one_hot[categories.get_indexer(answers)].astype(np.float32)


def _holdout_record(labels: Path) -> dict[str, Any] | None:
    path = labels.with_name(holdout.RECORD)
    if labels.name != holdout.LABELS or not path.exists():
        return None
    return parse_versioned(path.read_bytes(), path, holdout.FORMAT_VERSION)


def _overlap(manifest: Manifest, record: dict[str, Any] | None, ids: pd.Index) -> str:
    if record:
        scored = {
            (s, place) for s, places in record["locations_by_season"].items() for place in places
        }
    else:
        scored = set(zip(*competition.seasons_and_sites(ids), strict=True))
    if not (both := scored & manifest.trained_cells() - {("", "")}):
        return ""
    seasons, places = (sorted(set(names) - {""}) for names in zip(*both, strict=True))
    where = f"season {name_some(seasons)}" if seasons else f"location {name_some(places)}"
    return f"The model was trained on {where}, which is scored here. The score flatters it."


def with_photos(evaluation: Evaluation, labels: Path) -> Evaluation:
    """Add the cameras, times and files that `holdout` left, and the names of categories."""
    if not _holdout_record(labels):
        return evaluation
    data, truth = labels.with_name(holdout.DATA), evaluation.truth
    names = read_table(labels.with_name(holdout.ID_MAP), ID_MAP)
    if evaluation.labels_only:
        frames, ids = coco.read_test(data / coco.IWILDCAM_TEST, Bursts())
        frames["sequence"], key = frames["id"], "id"
        truth = truth.rename(columns={id: name for name, id in ids.items()})
    else:
        photos, key = competition.find_photo_table(data, "test"), "file_name"
        frames = competition.read_frames(photos, data, id_heading=id_heading(labels))
    frames["location"] = frames["id"].map(names.set_index(key)["location"])
    return replace(evaluation, truth=truth, frames=attach_detections(frames, find_detections(data)))
