"""The scoring server's check of submission.csv. Unlike trapline's readers, it forgives nothing."""

from pathlib import Path

import pandas as pd

from trapline.data.categories import read_category_names
from trapline.data.labels import category_numbers
from trapline.data.templates import INTEGER_PATTERN, Template, are_integers, load_template
from trapline_schema.errors import TraplineError, name_some


def validate_submission(submission: Path, template: Path) -> int:
    """Check a submission against its template, and return the number of rows."""
    expected = load_template(template)
    columns, ids, key = expected.header, expected.ids, expected.id_heading
    text_columns = [key] if expected.kind == "probability" else columns
    try:
        header = pd.read_csv(submission, header=None, nrows=1, dtype="str", na_filter=False)
        _require_same("columns", header.iloc[0].tolist(), columns)
        given = pd.read_csv(
            submission, usecols=text_columns, dtype="str", na_filter=False, index_col=False
        )
        table = pd.read_csv(submission, dtype={key: "str"}, index_col=False, low_memory=False)
    except (ValueError, pd.errors.ParserError) as error:
        raise TraplineError(f"Unreadable output: {submission} is not CSV: {error}") from None
    _require_same("rows", given[key].tolist(), ids.tolist())
    if expected.kind != "probability":
        _validate_answers(given.set_index(key), expected)
        return len(table)
    values = table.drop(columns=key).set_axis(given[key])
    _refuse_cells("NaN: values are blank or not a number", values.isna())
    if text := list(values.select_dtypes(exclude="number")):
        raise TraplineError(f"Text where numbers belong, in the columns {name_some(text)}.")
    _refuse_cells("Values outside 0..1", (values < 0) | (values > 1))
    if integers := list(values.select_dtypes("integer")):
        raise TraplineError(
            f"Integer columns: the server wants floats (0.0, not 0) in {name_some(integers)}."
        )
    return len(table)


def _validate_answers(answers: pd.DataFrame, template: Template) -> None:
    """Check the sole column of `answers`, read as text, as labels or counts."""
    heading, values = answers.columns[0], answers.iloc[:, 0]
    _refuse_cells("NaN: values are blank", values.str.strip().eq("").to_frame())
    if template.kind == "count":
        fault = f"Wrong type: {heading} must hold whole numbers from 0"
        _refuse_cells(fault, ~values.str.fullmatch("[0-9]+").to_frame())
    elif are_integers(category_numbers(template.placeholders)):
        fault = f"Wrong type: {heading} must hold whole numbers"
        _refuse_cells(fault, ~values.str.fullmatch(INTEGER_PATTERN).to_frame())
        if names_by_id := read_category_names(template.path.parent):
            _refuse_cells("Unknown category ids", ~values.isin(names_by_id).to_frame())
    elif len(template.placeholders) and pd.to_numeric(values, errors="coerce").notna().all():
        example = template.placeholders.iloc[0]
        raise TraplineError(f"Wrong type: {heading} must hold names like {example!r}, not numbers.")


def _require_same(what: str, found: list[str], wanted: list[str]) -> None:
    if found == wanted:
        return
    given, expected = pd.Index(found), pd.Index(wanted)
    missing = expected.difference(given, sort=False)
    unexpected = given.difference(expected, sort=False)
    if len(unexpected):
        also = f", and lacks {name_some(missing)}" if len(missing) else ""
        raise TraplineError(
            f"Wrong {what}: the output has {name_some(unexpected)}, not in the template{also}."
        )
    if len(missing):
        raise TraplineError(f"Missing {what}: the output lacks {name_some(missing)}.")
    if given.has_duplicates:
        raise TraplineError(f"Duplicate {what}: {name_some(given[given.duplicated()])}.")
    at = (given != expected).argmax()
    raise TraplineError(
        f"Reordered {what}: the output has {found[at]!r} where the template's order has "
        f"{wanted[at]!r}."
    )


def _refuse_cells(fault: str, faulty: pd.DataFrame) -> None:
    if faulty.any(axis=None):
        raise TraplineError(
            f"{fault}, in the columns {name_some(faulty.columns[faulty.any()])} "
            f"of the rows {name_some(faulty.index[faulty.any(axis=1)])}."
        )
