"""A competition's table of photos, as Hakuna Ma-data and Conser-vision have it."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

import pandas as pd

from trapline.data.camera_names import name_cameras_at_sites
from trapline.data.frames import make_frames
from trapline.data.image_index import resolve_image_paths
from trapline.data.labels import ID_COLUMN
from trapline.io.tables import column_key, find_table, read_header, read_table
from trapline.io.times import DateOrder, parse_clock
from trapline_schema.errors import TraplineError
from trapline_schema.tables import METADATA

TEST_METADATA, TEST_FEATURES = "test_metadata.csv", "test_features.csv"
TEMPLATE = "submission_format.csv"
_PHOTO_TABLES = ("{}_metadata.csv", "{}_features.csv", "{}_values.csv", "{}.csv")
# SER_S1#S10#1#10 is season S1 at site S10: only the position tells them apart.
_SEASON_AND_SITE = r"^(?:[^#]*_)?([^#_]+)#([^#]+)#.*$"


def is_hakunas(id_heading: str) -> bool:
    """Whether a table's rows are sequences that may show several species, however few do."""
    return column_key(id_heading) == column_key(ID_COLUMN)


def find_optional_photo_table(directory: Path, split: str) -> Path | None:
    return find_table(directory, (name.format(split) for name in _PHOTO_TABLES))


def find_photo_table(folder: Path, part: str) -> Path:
    """The table that lists the photos of the `part` that is `train` or `test`."""
    if path := find_optional_photo_table(folder, part):
        return path
    names = [name.format(part) for name in _PHOTO_TABLES]
    raise TraplineError(f"{folder / names[0]} does not exist, nor does {' or '.join(names[1:])}.")


def seasons_and_sites(ids: pd.Index) -> list[pd.Index]:
    """Take the season and the site out of each id. Both are empty for an anonymous one."""
    structured = ids.where(ids.str.match(_SEASON_AND_SITE), "")
    return [structured.str.replace(_SEASON_AND_SITE, part, regex=True) for part in (r"\1", r"\2")]


def read_frames(
    metadata: Path,
    root: Path,
    columns: Mapping[str, str] | None = None,
    order: DateOrder | None = None,
    id_heading: str = ID_COLUMN,
) -> pd.DataFrame:
    """The frames, whose sequences are the ids that the labels or the template go by."""
    table = _read_photos(metadata, columns, id_heading)
    codes, ids = table["seq_id"].factorize()
    seasons, sites = (pd.Series(names[codes], table.index) for names in seasons_and_sites(ids))
    cameras = name_cameras_at_sites(table)
    sites = sites.mask(sites.eq(""), cameras) if cameras.ne("").any() else sites
    names, split = table["file_name"], "test" if "test" in metadata.name.lower() else "train"
    paths = resolve_image_paths(names, root, split)
    times = parse_clock(table["datetime"], metadata, order, paths)
    return make_frames(names, paths, table["seq_id"], times, sites, seasons)


def _read_photos(path: Path, named: Mapping[str, str] | None, id_heading: str) -> pd.DataFrame:
    if is_hakunas(id_heading):
        return read_table(path, METADATA, named)
    files, ids, *others = METADATA.columns
    headings = set(map(column_key, read_header(path)))
    naming_files = headings & set(map(column_key, (files.name, *files.aliases)))
    if naming_files == {column_key(id_heading)} and files.name not in (named or ()):
        table = read_table(path, replace(METADATA, columns=(files, *others)), named)
        return table.assign(seq_id=table["file_name"])  # The ids are the files' names.
    # The id comes first, so that it is not taken for a file name, and a `seq_id` not for it.
    own = replace(METADATA, columns=(replace(ids, name=id_heading), files, *others))
    return read_table(path, own, named).rename(columns={id_heading: ids.name})
