"""Bringing every file of a survey up to date, its report included."""

from collections.abc import Collection
from pathlib import Path

from trapline_harness.report.unlabelled import describe_unpictured, write_survey_report
from trapline_harness.summaries import describe_survey
from trapline_survey.folder import REPORT, SNAPSHOT
from trapline_survey.opening import bring_up_to_date
from trapline_survey.snapshot import require_snapshot
from trapline_survey.survey import Survey, conclude_survey
from trapline_survey.writing import write_survey
from trapline_train.storage.locks import locked


def write_outputs(out: Path, survey: Survey, exports: Collection[str] = ()) -> str:
    """Write them, for a caller who holds the folder, and return a summary."""
    write_survey(out, survey, exports, write_survey_report)
    lines = [describe_survey(survey), describe_unpictured(survey)]
    return "\n".join([*filter(None, lines), f"The tables are in {out}; start with {out / REPORT}"])


def rewrite_outputs(out: Path) -> str:
    """The same from what is stored, after taking in any edits to the table."""
    with locked(out):
        survey = conclude_survey(bring_up_to_date(out) or require_snapshot(out / SNAPSHOT), out)
        return write_outputs(out, survey)
