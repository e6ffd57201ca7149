"""Training data as on Kaggle: a table of ids and labels, beside a directory of images."""

from dataclasses import replace
from pathlib import Path

import pandas as pd

from trapline.data.categories import read_category_names
from trapline.data.coco import frames_of_images
from trapline.data.competition import find_optional_photo_table
from trapline.data.image_index import (
    contains_listed_files,
    find_image_directories,
    resolve_image_paths,
)
from trapline.data.image_tables import find_label_table, match_id_column, read_image_table
from trapline.data.templates import (
    INTEGER_PATTERN,
    Template,
    find_template,
    is_label_heading,
    list_templates,
    load_template,
)
from trapline.io.tables import column_key, id_heading, read_header, read_table
from trapline.system.console import log
from trapline_schema.errors import TraplineError, name_some
from trapline_schema.manifest import Bursts
from trapline_schema.tables import COMPETITION_IMAGES, Column, Table
from trapline_train.datasets.competition import TRAIN_LABELS
from trapline_train.datasets.dataset import Dataset, label_frames
from trapline_train.datasets.source import Source

# A plain list of files may give each directory in a column of its own.
_DIRECTORY_HEADINGS = {"folder", "relativepath", "directory"}


def is_kaggle_directory(source: Source) -> bool:
    """False for a column per label beside a table of images, and for a plain list of files."""
    directory = source.path
    if not (path := find_label_table(directory)):
        return False
    if path.name == TRAIN_LABELS:
        has_image_table = find_optional_photo_table(directory, "train") is not None
        has_directory = bool(find_image_directories(directory, "train"))
        return _has_label_column(path, directory) or (has_directory and not has_image_table)
    if list_templates(directory) or find_optional_photo_table(directory, "test"):
        return True
    return is_label_table(replace(source, path=path))


def is_label_table(source: Source) -> bool:
    """Whether `source.path` is a competition's table, whose ids are not paths relative to it."""
    directory = source.path.parent
    if source.images or source.path != find_label_table(directory):
        return False
    if not find_image_directories(directory, "train"):
        return False
    if set(source.columns) - {column.name for column in COMPETITION_IMAGES.columns}:
        return False
    if not _DIRECTORY_HEADINGS.isdisjoint(map(column_key, read_header(source.path))):
        return False
    files = read_image_table(source.path, None, source.columns)["file_name"]
    return not contains_listed_files(directory, files)


def read_training(source: Source) -> Dataset:
    directory = source.path
    path = find_label_table(directory) or directory / TRAIN_LABELS
    template = _load_optional_template(directory)
    images_path = find_optional_photo_table(directory, "train") or path
    label_heading = {key: value for key, value in source.columns.items() if key == "label"}
    if images_path == path:
        images = labelled = read_image_table(path, template, source.columns)
    else:
        image_headings = {key: value for key, value in source.columns.items() if key != "label"}
        images = read_image_table(images_path, template, image_headings)
        labelled = read_image_table(path, template, label_heading)
    labels = labelled.set_index("id")["label"].loc[lambda column: column.ne("")]
    if labels.empty:
        labels = _read_label_columns(path, template, labelled["id"])
    images = images.drop_duplicates(["id", "file_name"])
    labels = _join_labels(labels, images, path)
    paths = resolve_image_paths(images["file_name"], source.images or directory, "train")
    images = images.assign(file_name=paths)
    frames = frames_of_images(images_path, images, directory, Bursts(), source.date_order)
    is_numeric = _validate_numeric_labels(labels, path)
    names = _map_category_names(labels, directory, path) if is_numeric else labels
    names = names.reset_index(drop=True)
    dataset = label_frames(directory, "kaggle", frames, pd.Series(labels.index), names)
    return dataset.with_category_ids(names, labels) if is_numeric else dataset


def _load_optional_template(directory: Path) -> Template | None:
    return load_template(find_template(directory)) if list_templates(directory) else None


def _has_label_column(path: Path, directory: Path) -> bool:
    header = read_header(path)
    if any(map(is_label_heading, header)):
        return True
    template = _load_optional_template(directory) if len(header) == 2 else None
    return template is not None and template.kind == "label"


def _read_label_columns(path: Path, template: Template | None, ids: pd.Series) -> pd.Series:
    """The labels by id, from a 0/1 column per label. `ids` is indexed by row number."""
    header = list(filter(None, read_header(path)))
    headings = template.answer_headings if template and template.kind == "probability" else []
    if not headings and path.name == TRAIN_LABELS:
        headings = [heading for heading in header if heading != id_heading(path)]
    if len(headings) < 2 or not set(map(column_key, headings)) <= set(map(column_key, header)):
        # This raises the error that names the missing column and --column.
        read_table(path, Table((Column("label"),)), {})
        raise TraplineError(f"{path} has no label in any row.")
    columns = tuple(Column(heading, "flag") for heading in headings)
    flags = read_table(path, Table(columns)).loc[ids.index]
    rows, label_indices = flags.to_numpy().nonzero()
    return pd.Series(
        flags.columns[label_indices], pd.Index(ids.iloc[rows], name="id"), name="label"
    )


def _join_labels(labels: pd.Series, images: pd.DataFrame, path: Path) -> pd.Series:
    """Index `labels` by image id. Its index may hold ids, file names or sequence ids."""
    keys = match_id_column(pd.Series(labels.index), images, prefer_sequences=False)
    if len(unlisted := labels.index.difference(keys)):
        log.warning("%s labels images that are not listed: %s.", path, name_some(unlisted))
    joined = pd.DataFrame({"image": images["id"], "key": keys}).join(labels, on="key", how="inner")
    return joined.set_index("image")["label"]


def _validate_numeric_labels(labels: pd.Series, path: Path) -> bool:
    """Whether `labels` are category ids. If most are numbers, all must be integers."""
    if pd.to_numeric(labels, errors="coerce").notna().mean() <= 0.5:
        return False
    if len(invalid := labels[~labels.str.fullmatch(INTEGER_PATTERN)]):
        raise TraplineError(
            f"{path} labels images by category id, but {invalid.index[0]!r} has "
            f"{invalid.iloc[0]!r}, which is not an integer."
        )
    return True


def _map_category_names(ids: pd.Series, directory: Path, path: Path) -> pd.Series:
    if not (names_by_id := read_category_names(directory)):
        log.warning(
            "The labels of %s are numbers, so none counts as `empty`. To name them, add "
            "categories.csv with the columns category_id and name.",
            path,
        )
        return ids
    if len(undefined := ids[~ids.isin(names_by_id)].unique()):
        raise TraplineError(f"{path} has category ids with no name: {name_some(undefined)}.")
    return ids.map(names_by_id)
