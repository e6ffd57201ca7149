"""Whether a well-formed submission.csv really holds predictions."""

from pathlib import Path

import pandas as pd

from trapline.prediction.template import asks_for_categories, read_template
from trapline_harness.smoke.zip_report import ZipReport
from trapline_schema.errors import TraplineError, name_some

MOST_UNPREDICTED = 0.05
# With fewer rows than these, equal answers may well be chance.
_FEWEST_ROWS, _FEWEST_REPEATS = 20, 5
# A row with a probability this high is a sure answer, and those are often equal.
_SURE = 0.9


def judge_predictions(submission: Path, template: Path, report: ZipReport) -> list[str]:
    """Refuse too many unpredicted rows, and return the warnings, a line each."""
    _, ids = read_template(template)
    answers = pd.read_csv(
        submission, usecols=lambda name: name != ids.name, index_col=False, keep_default_na=False
    )
    doubts = report.warnings + _signs_of_filling(answers, template)
    warnings = [f"Warning: {doubt}" for doubt in doubts]
    if not (unpredicted := report.unpredicted_row_count):
        return warnings
    share = unpredicted / len(answers)
    count = f"{unpredicted:,} of {len(answers):,} rows ({share:.1%}) hold only the priors"
    if share > MOST_UNPREDICTED:
        fault = f"Not predicted: {count}, past the limit of {MOST_UNPREDICTED:.0%}."
        raise TraplineError("\n".join([fault, *warnings]))
    return [f"Warning: {count}.", *warnings]


def _signs_of_filling(answers: pd.DataFrame, template: Path) -> list[str]:
    """What the table alone suggests. It proves nothing: a sound model may repeat itself too."""
    if len(answers) < _FEWEST_ROWS:
        return []
    constant = answers.columns[answers.eq(answers.iloc[0]).all()]
    if len(constant) == answers.shape[1]:
        return ["Every row has the same answer. Did the zip look at the photos?"]
    if asks_for_categories(template) or answers.isin((0, 1)).all(axis=None):
        return []
    signs = [
        f"These labels are {value:g} in every row, whatever the photos show: "
        f"{name_some(labels.index, shown=len(labels))}."
        for value, labels in answers.iloc[0][constant].groupby(answers.iloc[0][constant])
    ]
    unsure = answers[answers.max(axis=1) < _SURE]
    repeats = max(pd.util.hash_pandas_object(unsure, index=False).value_counts(), default=0)
    if repeats >= _FEWEST_REPEATS and repeats > MOST_UNPREDICTED * len(answers):
        signs.append(
            f"{repeats:,} of {len(answers):,} rows have the very same probabilities, "
            "as rows that were filled in without a prediction do."
        )
    return signs
