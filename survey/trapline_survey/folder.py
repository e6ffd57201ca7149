"""A survey's folder: the names of its files, and the record that says what it is of."""

from dataclasses import asdict, dataclass, field
from pathlib import Path

from trapline.io.files import parse_versioned, write_json
from trapline_schema.errors import TraplineError
from trapline_schema.settings import parse_settings
from trapline_survey.settings import Settings
from trapline_train.datasets.file_list import IMAGES, SURVEY_FORMAT, SURVEY_RECORD

__all__ = ["IMAGES", "SURVEY_RECORD"]

# What cannot be computed again, with the flags of person_flags.py.
DECISIONS, SUGGESTIONS = "decisions.sqlite", "suggestions.parquet"
# What can: each sequence's results as they come, and all that `predict` last found.
SAVED, SNAPSHOT = "saved", "saved/snapshot.npz"
# What a user fills in or corrects.
DEPLOYMENTS, PROJECT = "deployments.csv", "project.toml"
SEQUENCES, EVENTS, REPORT = "sequences.csv", "events.csv", "report.html"


@dataclass(frozen=True)
class Record:
    """survey.json. `folder` has the photos.

    `version_1_model` names the model whose results a survey of format version 1 had saved.
    """

    folder: str
    settings: Settings = field(default_factory=Settings)
    version_1_model: str | None = None
    format_version: int = SURVEY_FORMAT


def is_survey(folder: Path) -> bool:
    return (folder / SURVEY_RECORD).is_file()


def read_record(survey: Path) -> Record:
    """The record in today's form, with the `format_version` that it was stored in."""
    if not is_survey(survey):
        raise TraplineError(f"{survey} is not a survey. `trapline predict --out` makes one.")
    path = survey / SURVEY_RECORD
    stored = parse_versioned(path.read_bytes(), path, SURVEY_FORMAT)
    if stored["format_version"] == 1:
        stored["version_1_model"] = stored.pop("model", None)
    return parse_settings(Record, stored, path)


def write_record(survey: Path, record: Record) -> None:
    write_json(survey / SURVEY_RECORD, asdict(record) | {"format_version": SURVEY_FORMAT})
