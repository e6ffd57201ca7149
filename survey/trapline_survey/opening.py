"""Opening a survey: bringing it to today's format, and taking in the edits to its table."""

from pathlib import Path

from trapline_survey import version_1
from trapline_survey.decisions.relinking import apply_links
from trapline_survey.decisions.table_edits import take_in_table
from trapline_survey.folder import SNAPSHOT, read_record, write_record
from trapline_survey.person_flags import PersonFlags
from trapline_survey.snapshot import Snapshot, read_snapshot, require_snapshot
from trapline_train.datasets.file_list import SURVEY_FORMAT
from trapline_train.storage.locks import locked


def open_survey(survey: Path) -> Snapshot:
    """What `predict` last found. Every decision is then in the survey's store."""
    read_record(survey)  # so that no lock is left in another kind of folder
    with locked(survey):
        return bring_up_to_date(survey) or require_snapshot(survey / SNAPSHOT)


def bring_up_to_date(survey: Path) -> Snapshot | None:
    """As `open_survey`, for one who holds its lock. None if `predict` has never finished."""
    record = read_record(survey)
    if record.format_version == 1:
        version_1.migrate(survey, Path(record.folder))
    if record.format_version < SURVEY_FORMAT:
        # Format 2's hashes are replaced by `predict`, card by card, as it reads the files.
        write_record(survey, record)
    if snapshot := read_snapshot(survey / SNAPSHOT):
        apply_links(survey, snapshot)
        PersonFlags(survey, snapshot).save()
        take_in_table(survey, snapshot)
    return snapshot
