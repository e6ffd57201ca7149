"""A CSV of photos and labels: a corrected images.csv, or Timelapse's or camtrapR's export."""

from pathlib import Path

import pandas as pd

from trapline.data.camera_names import name_cameras_at_sites
from trapline.data.frames import make_frames, under
from trapline.data.labels import EMPTY, UNKNOWN
from trapline.data.sequences import group_photos
from trapline.io.files import locate, parse_versioned
from trapline.io.tables import read_header, read_table
from trapline.io.times import parse_clock
from trapline.system.console import log
from trapline_schema.errors import TraplineError, name_some
from trapline_schema.manifest import Bursts
from trapline_schema.tables import LABELLED_FILES
from trapline_train.datasets.cameras import ONE_CAMERA, name_cameras
from trapline_train.datasets.cards import folders_of, read_times
from trapline_train.datasets.dataset import MAY_SHOW_PERSON, Dataset, label_frames
from trapline_train.datasets.source import Source
from trapline_train.datasets.spreadsheets import is_false, is_initials, is_true, unquote_formulas

# What `predict` writes. Its record of the job says where the photos are.
IMAGES, SURVEY_RECORD, SURVEY_FORMAT = "images.csv", "survey.json", 3


def read_training(source: Source) -> Dataset:
    rows = _read_rows(source)
    if "model_label" in read_header(source.path):  # In a survey's table, a person was unsure.
        rows["label"] = rows["label"].mask(rows["label"].eq(UNKNOWN), "")
    has_folders = rows["folder"].ne("").any() and rows["camera"].eq("").all()
    return from_rows(source, "csv", rows, has_folders or source.camera_level is not None)


def _read_rows(source: Source) -> pd.DataFrame:
    """The table as `from_rows` takes it, with each row's `folder` too."""
    path = source.path
    table = read_table(path, LABELLED_FILES, source.columns).apply(unquote_formulas)
    require_labels(path, table["label"])
    if table["verified"].ne("").any() and not source.keeps_unverified:
        table = _drop_unverified_rows(path, table)
    root, cameras = source.images or photo_root(path), name_cameras_at_sites(table)
    names = resolve_file_names(table, cameras, root, path)
    stamps = table["datetime"]
    has_clock = table["date"].str.contains(r"\d:\d\d") & table["time"].eq("")
    joined = table["date"].mask(~has_clock, table["date"] + " " + table["time"]).str.strip()
    # A time of day without a date says nothing.
    joined = joined.mask(table["date"].eq("") & ~table["time"].str.contains(r"\d[-/]\d"), "")
    return pd.DataFrame(
        {
            "name": names,
            "path": under(root, names),
            "label": _labels(table),
            "camera": cameras,
            "stamp": stamps.mask(stamps.eq(""), joined),
            "sequence": table["seq_id"],
            "season": table["season"],
            "folder": table["folder"],
            MAY_SHOW_PERSON: ~is_false(table["shows_person"]),
        }
    )


def _drop_unverified_rows(path: Path, table: pd.DataFrame) -> pd.DataFrame:
    """An unverified row has a model's guess, which is no training label."""
    is_verified = is_true(table["verified"]) | is_initials(table["verified"])
    if not is_verified.any():
        raise TraplineError(
            f"{path} has no verified row: expected TRUE or initials; got "
            f"{name_some(table['verified'].unique())}. To train on every row, delete that column."
        )
    if not is_verified.all():
        log.warning("%s has %d unverified rows, which are left out.", path, (~is_verified).sum())
    return table[is_verified]


def require_labels(path: Path, labels: pd.Series) -> None:
    if labels.eq("").all():
        raise TraplineError(
            f"{path} needs a column 'label' or 'species' that is filled in. Its columns are "
            f"{name_some(read_header(path), 20)}. Name the one with --column label=HEADING."
        )


def from_rows(
    source: Source, layout: str, rows: pd.DataFrame, cameras_from_folders: bool = False
) -> Dataset:
    """A data set from a row per photo and label.

    The columns are `name`, `path`, `label`, `camera`, `stamp`, `sequence` and `season`, and
    optionally `by_model` and MAY_SHOW_PERSON.
    """
    photos = rows.drop_duplicates("name")
    photos["time"] = parse_clock(photos["stamp"], source.path, source.date_order, photos["path"])
    if photos["time"].isna().all() and photos["sequence"].eq("").all():
        photos["time"] = read_times(photos["path"])
    folders = folders_of(photos["name"])
    if cameras_from_folders:
        places = folders
        if source.camera_level is None:  # A folder that is named after the species is no camera.
            pairs = zip(folders.str.split("/"), photos["label"], strict=True)
            kept = ("/".join(part for part in parts if part != label) for parts, label in pairs)
            places = pd.Series(kept, photos.index, "str")
        cameras = name_cameras(places, photos["time"], source.camera_level)
        photos["camera"] = cameras.replace(ONE_CAMERA, "")
    # Without a camera, only photos of one folder may share a burst.
    loose = photos["camera"].eq("") & photos["sequence"].eq("")
    sequences = group_photos(photos.assign(camera=photos["camera"].mask(loose, folders)), Bursts())
    frames = make_frames(
        photos["name"],
        photos["path"],
        sequences,
        photos["time"],
        photos["camera"],
        photos["season"],
    )
    if MAY_SHOW_PERSON in rows and rows[MAY_SHOW_PERSON].any():
        frames[MAY_SHOW_PERSON] = frames["id"].isin(rows["name"][rows[MAY_SHOW_PERSON]])
    labelled = rows[rows["label"].ne("")]
    return label_frames(
        source.path, layout, frames, labelled["name"], labelled["label"], labelled.get("by_model")
    )


def prepend_genus(labels: pd.Series, genus: pd.Series) -> pd.Series:
    """An epithet alone, such as `americana`, is shared by unrelated species."""
    is_epithet = genus.ne("") & labels.str.fullmatch("[a-z]*")
    return labels.mask(is_epithet, (genus + " " + labels).str.strip())


def _labels(table: pd.DataFrame) -> pd.Series:
    labels = prepend_genus(table["label"], table["genus"])
    is_a_guess = table["model_label"].eq(labels) & ~is_true(table["checked"])
    labels = labels.mask(is_a_guess, "")
    return labels.mask(labels.eq("") & is_true(table["is_empty"]), EMPTY)


def resolve_file_names(
    table: pd.DataFrame, cameras: pd.Series, root: Path, path: Path
) -> pd.Series:
    """Each row's photo below `root`. Cameras reuse file names, so a name alone may not say."""
    files, folders = table["file_name"], table["folder"].str.replace("\\", "/").str.strip()
    in_folder = folders.ne("") & ~files.str.contains(r"[\\/]")
    names = files.mask(in_folder, folders.str.rstrip("/") + "/" + files)
    placed = cameras[cameras.ne("")]
    shared = placed.groupby(names).nunique().loc[lambda count: count > 1].index
    if shared.empty:
        return names
    by_camera = (cameras + "/").where(cameras.ne(""), "") + names
    if not any(locate(each).exists() for each in under(root, by_camera[:50])):
        raise TraplineError(
            f"{path} lists {name_some(shared, 3)} at several cameras, and does not say which file "
            "is whose. Give each photo's folder too, in its name or with --column folder=HEADING."
        )
    return by_camera


def photo_root(path: Path) -> Path:
    record = path.with_name(SURVEY_RECORD)
    if record.exists():
        return Path(parse_versioned(record.read_bytes(), record, SURVEY_FORMAT)["folder"])
    return path.parent
