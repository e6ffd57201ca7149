"""Reading another program's table of labels."""

from collections import Counter
from pathlib import Path

import pandas as pd

from trapline.data.camera_names import name_cameras_at_sites
from trapline.data.labels import EMPTY
from trapline.io.tables import column_key, read_header, read_table
from trapline.system.console import log
from trapline_schema.errors import TraplineError, name_some
from trapline_schema.tables import FURTHER_LABEL_COLUMNS, IMPORTED_LABELS, Column, Table
from trapline_survey.decisions import cells
from trapline_train.datasets import file_list
from trapline_train.datasets.source import Source
from trapline_train.datasets.spreadsheets import is_initials, is_true, unquote_formulas

# The confidence of a model's label where the file states none.
DEFAULT_CONFIDENCE = 0.8
_MISSING_VALUE = r"(?i)n/?a|#n/a|nan|null|-+|unclassified|untagged|unlabell?ed|no cv result"


def read_label_table(source: Source, by_model: bool) -> pd.DataFrame:
    """A row per photo and label cell, in file order.

    The columns are the photo's `name`, `label`, `count` (0 if unstated), `note`, `observer`,
    `by_model` and `confidence`. With `by_model`, no row is a person's.
    """
    path = source.path
    table = read_table(path, IMPORTED_LABELS, source.columns).apply(unquote_formulas)
    table = _drop_repeated_rows(path, table)
    value_columns = table.columns.difference(["file_name", "folder", "camera", "site"])
    for name in value_columns:
        table[name] = table[name].mask(table[name].str.fullmatch(_MISSING_VALUE), "")
    is_prediction = table["label"].eq("") & table["prediction"].ne("")
    table["label"] = _combine_label_columns(table)
    file_list.require_labels(path, table["label"])
    root, cameras = source.images or path.parent, name_cameras_at_sites(table)
    table["name"] = file_list.resolve_file_names(table, cameras, root, path)
    if by_model:
        table["by_model"] = True
    elif table["model_label"].ne("").any():
        table = _clear_survey_predictions(path, table).assign(by_model=False)
    else:
        table["by_model"] = _mark_model_rows(path, table, is_prediction)
    table["confidence"] = _read_confidences(path, table["confidence"].where(table["by_model"], ""))
    return _stack_label_columns(path, table)


def _drop_repeated_rows(path: Path, table: pd.DataFrame) -> pd.DataFrame:
    """Counts add up, so a row that is repeated in every column of the file must count once."""
    if not (table.duplicated() & table["count"].ne("")).any():
        return table
    heading_counts = Counter(map(column_key, read_header(path)))
    keys = (key for key, count in heading_counts.items() if key and count == 1)
    every_column = read_table(path, Table(tuple(Column(key, required=False) for key in keys)))
    if (is_repeated := every_column.duplicated() & table.duplicated()).any():
        log.warning(
            "%s has identical rows for %s. Each counts once.",
            path,
            name_some(table["file_name"][is_repeated].unique()),
        )
    return table[~is_repeated]


def _combine_label_columns(table: pd.DataFrame) -> pd.Series:
    """Each row's most specific name. A genus alone is written as `Canis species`."""
    genus, labels = table["genus"], table["label"]
    labels = labels.mask(genus.ne("") & table["common_name"].ne(""), table["common_name"])
    labels = labels.mask(genus.ne("") & labels.eq(""), "species")
    labels = file_list.prepend_genus(labels, genus.where(table["common_name"].eq(""), ""))
    empty = is_true(table["is_empty"]).map({True: EMPTY, False: ""})
    for fallback in (table["common_name"], empty, table["prediction"], table["observation_type"]):
        labels = labels.mask(labels.eq(""), fallback)
    return labels


def _clear_survey_predictions(path: Path, table: pd.DataFrame) -> pd.DataFrame:
    """In a table with `model_label`, keep only the labels and counts that a person entered."""
    is_entered = cells.read_ticks(path, table["checked"]) | table["label"].ne(table["model_label"])
    return table.assign(
        label=table["label"].where(is_entered, ""),
        other_labels=table["other_labels"].where(is_entered, ""),
        count=table["count"].where(table["count_from"].isin(["", "person"]), ""),
    )


def _mark_model_rows(path: Path, table: pd.DataFrame, is_prediction: pd.Series) -> pd.Series:
    """Mark the rows that no person has verified, by the most direct evidence in the table."""
    (column,) = (column for column in IMPORTED_LABELS.columns if column.name == "checked")
    keys = set(map(column_key, (column.name, *column.aliases)))
    if table["checked"].ne("").any() or not keys.isdisjoint(map(column_key, read_header(path))):
        return ~cells.read_ticks(path, table["checked"].mask(is_initials(table["checked"]), "TRUE"))
    is_machine = table["classification_method"].str.casefold().eq("machine")
    is_machine |= table["observer"].str.casefold().eq("computer vision")
    states_origin = is_machine.any() or table["classification_method"].ne("").any()
    scores = _parse_numbers(table["confidence"])
    has_fractions = scores.between(0, 1, inclusive="neither").any()
    has_score = scores.notna() & has_fractions
    if has_fractions and not (
        states_origin or table[["observer", "prediction"]].ne("").any(axis=None)
    ):
        log.info(
            "%s has confidence scores, so it is a model's. A column `verified` that is TRUE marks "
            "a person's rows.",
            path,
        )
        return pd.Series(True, table.index)
    is_unreviewed = has_score & table[["observer", "classification_method"]].eq("").all(axis=1)
    return is_machine | is_prediction | (is_unreviewed & table["prediction"].eq("").all())


def _parse_numbers(texts: pd.Series) -> pd.Series:
    numbers = texts.str.replace(",", ".").str.rstrip("% ")
    return pd.to_numeric(numbers, errors="coerce").astype(float)


def _read_confidences(path: Path, texts: pd.Series) -> pd.Series:
    """Read fractions, or percentages if most values are above 1."""
    numbers, has_percent_sign = _parse_numbers(texts), texts.str.endswith("%")
    is_percent_column = numbers[~has_percent_sign].dropna().gt(1).mean() > 0.5
    fractions = numbers.mask(has_percent_sign | is_percent_column, numbers / 100).round(6)
    if (is_invalid := texts.ne("") & ~fractions.between(0, 1)).any():
        row = is_invalid.idxmax()
        raise TraplineError(
            f"{path}, row {row}: confidence should be a number from 0 to 1, or a percentage in "
            f"every row, not {texts[row]!r}."
        )
    return fractions.fillna(DEFAULT_CONFIDENCE)


def _stack_label_columns(path: Path, table: pd.DataFrame) -> pd.DataFrame:
    """Give each further species of a person's row a row of its own, after the main label's."""
    shared_columns = ["name", "note", "observer", "by_model", "confidence"]
    table = table.assign(no_count="")
    count_columns = {"label": "count", "other_labels": "no_count", **FURTHER_LABEL_COLUMNS}
    parts = []
    for label_column, count_column in count_columns.items():
        is_used = table[label_column].ne("")
        if label_column == "label":
            is_used |= table["note"].ne("") & ~table["by_model"]
        else:
            # A spreadsheet may fill the unused cells of these columns with 0.
            is_used &= ~table["by_model"] & table[label_column].ne("0")
        rows = table[is_used]
        counts = cells.read_counts(path, rows[count_column].mask(rows["by_model"], "")).fillna(0)
        parts.append(
            rows[shared_columns].assign(label=rows[label_column], count=counts.astype(int))
        )
    return pd.concat(parts).sort_index(kind="stable").reset_index(drop=True)
