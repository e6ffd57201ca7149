"""Reading a submission that has one label or one count in each row, and scoring counts."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from trapline.data.competition import is_hakunas
from trapline.data.labels import category_numbers, label_key
from trapline.data.templates import are_integers, is_label_heading, load_template
from trapline.io.tables import column_key, read_header, read_table
from trapline.system.console import log
from trapline_harness.summaries import text_table
from trapline_schema.errors import TraplineError, name_some
from trapline_schema.tables import IMAGE_CATEGORIES, Column, Table
from trapline_train.datasets.spreadsheets import write_spreadsheet
from trapline_train.evaluation.metrics import bootstrap_interval


@dataclass(frozen=True)
class Answers:
    """The true and the predicted answers as text, with the same index of ids."""

    y_true: pd.Series
    y_pred: pd.Series
    are_counts: bool

    @property
    def may_be_counts(self) -> bool:
        """True for integers under a heading such as `Predicted`, which does not say."""
        headings = (str(self.y_true.name), str(self.y_pred.name))
        return are_integers(self.y_true) and not any(map(is_label_heading, headings))

    def compute_absolute_errors(self) -> pd.Series:
        return (self.y_true.astype(float) - self.y_pred.astype(float)).abs()


def read_answers(submission: Path, labels: Path) -> Answers | None:
    """Join the two tables by id, or return None if `submission` holds probabilities."""
    if _has_columns(labels, IMAGE_CATEGORIES):
        y_true, y_pred = (_read_column(path, IMAGE_CATEGORIES) for path in (labels, submission))
        return _join_answers(y_true, y_pred, False, submission)
    if len([heading for heading in read_header(submission) if heading]) != 2:
        return None
    predicted = load_template(submission)
    (heading,) = predicted.answer_headings
    is_flag = predicted.kind == "label" and predicted.placeholders.isin(["0", "1"]).all()
    is_sequence_flag = (
        is_flag and is_hakunas(predicted.id_heading) and not is_label_heading(heading)
    )
    if predicted.kind == "probability" or is_sequence_flag:
        return None
    schema = _build_schema(predicted.id_heading, heading)
    true_schema, are_counts = schema, predicted.kind == "count"
    if len([heading for heading in read_header(labels) if heading]) == 2:
        expected = load_template(labels)
        true_schema = _build_schema(expected.id_heading, *expected.answer_headings)
        are_counts |= expected.kind == "count"
    y_true, y_pred = _read_column(labels, true_schema), _read_column(submission, schema)
    for path, values in ((labels, y_true), (submission, y_pred)) if are_counts else ():
        if len(invalid := values[~values.str.fullmatch("[0-9]+")]):
            raise TraplineError(
                f"{path}: the count of {invalid.index[0]!r} should be a whole number from 0, "
                f"not {invalid.iloc[0]!r}."
            )
    return _join_answers(y_true, y_pred, are_counts, submission)


def match_entries(what: str, actual: pd.Index, expected: pd.Index, submission: Path) -> Any:
    """The indexer that puts `actual` in the order of `expected`. Their entries must match."""
    if actual.equals(expected):
        return slice(None)
    indices = actual.get_indexer(expected)
    errors = [f"lacks {name_some(expected[indices < 0])}"] if (indices < 0).any() else []
    if len(extra := actual.delete(indices[indices >= 0])):
        errors.append(f"has {name_some(extra)}, which the labels do not")
    if errors:
        raise TraplineError(f"{submission} has the wrong {what}: it {', and '.join(errors)}.")
    return indices


def score_counts(answers: Answers) -> dict[str, Any]:
    """iWildCam 2022 ranks by `mean_absolute_error`. `accuracy` is the fraction of exact counts."""
    errors = answers.compute_absolute_errors().to_numpy()
    return {
        "count": len(errors),
        "unit": "rows",
        "mean_absolute_error": float(errors.mean()),
        "mean_absolute_error_interval": bootstrap_interval(errors),
        "root_mean_squared_error": float(np.sqrt(np.square(errors).mean())),
        "accuracy": float((errors == 0).mean()),
        "leaderboard": "mean_absolute_error",
    }


def format_count_scores(scores: dict[str, Any]) -> str:
    low, high = scores["mean_absolute_error_interval"]
    mean_absolute_error = f"{scores['mean_absolute_error']:.3f} ({low:.3f} to {high:.3f})"
    rows = [
        ("Mean absolute error (leaderboard)", mean_absolute_error),
        ("Root mean squared error", f"{scores['root_mean_squared_error']:.3f}"),
        ("Exact counts", f"{scores['accuracy']:.1%}"),
    ]
    return text_table((f"{scores['count']:,} counts", "Model (95% interval)"), rows)


def write_count_losses(path: Path, answers: Answers) -> None:
    """Write each row's absolute error, the largest first, with the columns of other losses."""
    errors = answers.compute_absolute_errors()
    columns = {"loss": errors, "label": answers.y_true, "called": answers.y_pred, "confidence": ""}
    table = pd.DataFrame(columns).sort_values("loss", ascending=False, kind="stable")
    write_spreadsheet(path, table.reset_index())


def _build_schema(id_heading: str, answer_heading: str) -> Table:
    return Table((Column(id_heading), Column(answer_heading)), key=id_heading, forbid_repeats=True)


def _has_columns(path: Path, schema: Table) -> bool:
    keys = set(map(column_key, read_header(path)))
    return all(column_key(column.name) in keys for column in schema.columns)


def _read_column(path: Path, schema: Table) -> pd.Series:
    return category_numbers(read_table(path, schema).set_index(schema.key)[schema.columns[1].name])


def _join_answers(
    y_true: pd.Series, y_pred: pd.Series, are_counts: bool, submission: Path
) -> Answers:
    y_pred = y_pred.iloc[match_entries("ids", y_pred.index, y_true.index, submission)]
    if are_integers(y_true) != are_integers(y_pred):
        raise TraplineError(
            f"{submission} has answers like {name_some(y_pred.unique(), 3)}, and the labels like "
            f"{name_some(y_true.unique(), 3)}. Both must be names, or both whole numbers."
        )
    return Answers(y_true, _match_spellings(y_pred, y_true).set_axis(y_true.index), are_counts)


def _match_spellings(y_pred: pd.Series, y_true: pd.Series) -> pd.Series:
    """Respell each name of `y_pred` that `y_true` has only in another spelling."""
    if are_integers(y_true):
        return y_pred
    spellings = {label_key(label): label for label in y_true.unique()}
    unmatched = sorted(set(y_pred) - set(y_true))
    respelled = {
        name: spellings[key] for name in unmatched if (key := label_key(name)) in spellings
    }
    if respelled:
        log.warning(
            "Scored %s as %s. A leaderboard may require the exact spelling.",
            name_some(respelled),
            name_some(respelled.values()),
        )
    return y_pred.replace(respelled)
