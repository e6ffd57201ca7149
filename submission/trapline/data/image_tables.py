"""A competition's table with a row per image and any headings, such as Kaggle's `train.csv`."""

import re
from collections.abc import Mapping
from pathlib import Path

import pandas as pd

from trapline.data.camera_names import name_cameras_at_sites
from trapline.data.competition import is_hakunas
from trapline.data.labels import category_numbers
from trapline.data.templates import Template, is_count_heading
from trapline.io.image_files import PHOTO_SUFFIXES
from trapline.io.tables import (
    column_key,
    find_table,
    read_first_record,
    read_header,
    read_table,
    reject_title_rows,
)
from trapline_schema.tables import COMPETITION_IMAGES

_LABEL_TABLES = ("train_labels.csv", "train.csv", "labels.csv", "training_labels.csv")


def find_label_table(data: Path) -> Path | None:
    return find_table(data, _LABEL_TABLES)


def read_image_table(
    path: Path, template: Template | None, user_headings: Mapping[str, str] | None = None
) -> pd.DataFrame:
    """Read the table with COCO's image columns, and `label`. `id` and `file_name` are filled in.

    A column is found by `user_headings`, else by the heading in `template`, else by its aliases.
    """
    reject_title_rows(path, COMPETITION_IMAGES)
    header = list(filter(None, read_header(path)))
    headings = _infer_headings(header, template, user_headings or {}, _find_file_headings(path))
    table = read_table(path, COMPETITION_IMAGES, headings)
    ids, files = table["id"], table["file_name"]
    if ids.ne("").all() and files.groupby(ids).nunique().gt(1).any():  # The ids are sequences.
        table["seq_id"], ids = ids, files
    ids = ids.mask(ids.eq(""), files)
    ids = ids.mask(ids.eq(""), table["seq_id"])
    return table.assign(
        id=ids,
        file_name=files.mask(files.eq(""), ids),
        label=category_numbers(table["label"]),
        location=name_cameras_at_sites(table),
        date_captured="",
    )[ids.ne("")]


def match_id_column(ids: pd.Series, images: pd.DataFrame, prefer_sequences: bool) -> pd.Series:
    """The column of `images`, or the stem of its file names, that has the most of `ids`.

    The result is named `seq_id` if `ids` are sequences. `prefer_sequences` breaks a tie.
    """
    base_names = images["file_name"].str.replace(r"^.*[\\/]", "", regex=True)
    names = (images["file_name"], base_names)
    stems = (name.str.replace(r"\.\w+$", "", regex=True) for name in names)
    candidates = [images["id"], *names, *stems]
    candidates.insert(0 if prefer_sequences else len(candidates), images["seq_id"])
    return max(
        candidates, key=lambda column: (pd.Index(column.unique()).get_indexer(ids) >= 0).sum()
    )


def _find_file_headings(path: Path) -> list[str]:
    """The headings of the columns whose first cell names an image, but not a URL or a mask."""
    return [
        heading
        for heading, cell in read_first_record(path).items()
        if cell.lower().endswith(PHOTO_SUFFIXES)
        and "://" not in cell
        and not re.search("mask|thumb", column_key(heading))
    ]


def _infer_headings(
    header: list[str],
    template: Template | None,
    user_headings: Mapping[str, str],
    file_headings: list[str],
) -> dict[str, str]:
    headings = dict(user_headings)

    def assign_heading(column: str, heading: str) -> None:
        available = set(map(column_key, header)) - set(map(column_key, headings.values()))
        if column_key(heading) in available:
            headings.setdefault(column, heading)

    if template and not is_hakunas(template.id_heading):
        assign_heading("id", template.id_heading)
    if template and template.kind != "count" and len(template.answer_headings) == 1:
        assign_heading("label", template.answer_headings[0])
    aliases = {
        column_key(alias): column.name
        for column in COMPETITION_IMAGES.columns
        for alias in (column.name, *column.aliases)
    }
    recognized = {*headings, *(aliases.get(column_key(heading)) for heading in header)}
    unrecognized = [heading for heading in header if column_key(heading) not in aliases]
    if not recognized & {"id", "file_name", "seq_id"} and unrecognized:
        assign_heading("id", unrecognized[0])
    unrecognized_files = [heading for heading in unrecognized if heading in file_headings]
    if "file_name" not in recognized and len(file_headings) == len(unrecognized_files) == 1:
        assign_heading("file_name", unrecognized_files[0])
    if len(header) == 2 and "label" not in recognized:
        for heading in unrecognized:
            if not is_count_heading(heading):
                assign_heading("label", heading)
    return headings
