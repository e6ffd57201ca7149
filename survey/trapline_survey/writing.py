"""Writing a survey's tables, so that no file in its folder is ever left outdated."""

from collections.abc import Callable, Collection, Iterator
from pathlib import Path

import pandas as pd

from trapline.data.labels import label_columns
from trapline.system.console import log
from trapline_schema.errors import TraplineError
from trapline_survey.decisions.baseline import save_baseline
from trapline_survey.decisions.images_table import (
    list_user_columns,
    match_headings,
    read_user_headings,
)
from trapline_survey.ecology.stations import table_to_correct
from trapline_survey.edited_files import is_as_written, replacing
from trapline_survey.exports import camtrap_dp, camtrapr, megadetector
from trapline_survey.exports.project import UnansweredError
from trapline_survey.file_names import safe_names
from trapline_survey.folder import DEPLOYMENTS, EVENTS, IMAGES, PROJECT, REPORT, SEQUENCES
from trapline_survey.survey import Survey
from trapline_train.datasets.spreadsheets import write_spreadsheet

_HISTORIES, _EFFORT = "histories", "effort.csv"


def write_survey(
    out: Path,
    survey: Survey,
    asked: Collection[str] = (),
    write_report: Callable[[Path, Survey], None] | None = None,
) -> None:
    """Write the tables, any report, and each export that is `asked` for or was before."""
    (out / REPORT).unlink(missing_ok=True)
    outdated = {*(out / _HISTORIES).glob("*.csv"), out / _EFFORT}
    _write_images(out, survey)
    for name, table in _tables(survey):
        with replacing(out / name, out) as draft:
            write_spreadsheet(draft, table)
        outdated.discard(out / name)
    for path in outdated:
        if path.exists() and is_as_written(path, out):
            path.unlink()
    if write_report:
        write_report(out / REPORT, survey)
    if "megadetector" in asked or (out / megadetector.CLASSIFICATIONS).exists():
        with replacing(out / megadetector.CLASSIFICATIONS, out) as draft:
            megadetector.write_classifications(draft, survey)
    if survey.snapshot.media is not None:
        if "camtrap_dp" in asked or (out / camtrap_dp.OBSERVATIONS).exists():
            with replacing(out / camtrap_dp.OBSERVATIONS, out) as draft:
                camtrap_dp.write_observations(draft, survey)
    elif "camtrap_dp" in asked or (out / PROJECT).exists():
        try:
            camtrap_dp.write_package(out, survey)
        except UnansweredError as error:
            if "camtrap_dp" in asked:
                raise TraplineError(f"{error} The survey's other files are written.") from None
            log.warning("%s", error)


def _write_images(output_directory: Path, survey: Survey) -> None:
    path, table = output_directory / IMAGES, survey.snapshot.add_duplicate_rows(survey.images)
    # Added columns keep their order, and stay while the file has them, even if they are blank.
    headings, field_names = read_user_headings(path), list_user_columns(table)
    matches = match_headings(headings, field_names)
    names = dict.fromkeys([*(matches.get(name, name) for name in headings), *field_names])
    built_in = table.columns.difference([*names, "revision"], sort=False)
    table = table.reindex(columns=[*built_in, *names, "revision"], fill_value="")
    with replacing(path, output_directory, survey.last_action_id) as temporary_path:
        write_spreadsheet(temporary_path, table)
        save_baseline(output_directory, temporary_path, survey.images["revision"])


def _tables(survey: Survey) -> Iterator[tuple[str, pd.DataFrame]]:
    answers, sequences = survey.answers, survey.sequences
    yield SEQUENCES, sequences.set_axis(label_columns(sequences), axis=1).reset_index()
    yield EVENTS, survey.events
    yield "species.csv", answers.species
    yield "rates.csv", answers.rates
    if answers.deployed.table["own"].any() or len(answers.deployed.inactive):
        yield DEPLOYMENTS, table_to_correct(answers.deployed)
    if answers.days_by_occasion.shape[1]:
        yield _EFFORT, answers.with_occasion_names(answers.days_by_occasion.round(4))
    files = safe_names(answers.species["label"])
    for label, history in answers.histories():
        yield f"{_HISTORIES}/{files[label]}.csv", history
    yield "camtrapR/recordTable.csv", camtrapr.record_table(answers, survey.snapshot.media)
    yield "camtrapR/cameraTable.csv", camtrapr.camera_table(answers)
