"""Cards as they come from the field: folders of photos, with no table and no labels."""

import os
from pathlib import Path

import pandas as pd

from trapline.io.clips import CLIP_SUFFIXES
from trapline.io.exif import read_time
from trapline.io.image_files import PHOTO_SUFFIXES as PHOTO_SUFFIXES
from trapline.io.image_files import is_hidden_name
from trapline.system.progress import Progress
from trapline_schema.errors import TraplineError
from trapline_train.datasets.clips import with_file_dates


def find_photos(root: Path) -> pd.DataFrame:
    """Each photo's `path`, and its `name` and `folder` below `root`."""
    root = root.resolve()
    names, paths, visited = [], [], set()
    for folder, subfolders, files in os.walk(root, onerror=_refuse, followlinks=True):
        if (real := Path(folder).resolve()) in visited:
            subfolders.clear()
            continue
        visited.add(real)
        subfolders[:] = sorted(name for name in subfolders if not is_hidden_name(name))
        prefix = Path(folder).relative_to(root).as_posix() + "/"
        for file in sorted(name for name in files if not name.startswith(".")):
            name = _printable(prefix.removeprefix("./") + file)
            if file.lower().endswith(PHOTO_SUFFIXES + CLIP_SUFFIXES):
                names.append(name)
                paths.append(f"{folder}{os.sep}{file}")
    if not names:
        raise TraplineError(f"{root} holds no photos.")
    # Paths stay Python strings, which alone can hold a name that is not valid UTF-8.
    photos = pd.DataFrame({"name": names, "path": pd.Series(paths, dtype=object)})
    return photos.assign(folder=folders_of(photos["name"]))


def folders_of(names: pd.Series) -> pd.Series:
    return names.str.replace("\\", "/").str.replace(r"/?[^/]*$", "", regex=True)


def _printable(name: str) -> str:
    return os.fsencode(name).decode(errors="backslashreplace")


def _refuse(error: OSError) -> None:
    raise error


def read_times(paths: pd.Series) -> pd.Series:
    times = []
    with Progress("Reading times", len(paths)) as progress:
        for path in paths:
            times.append(read_time(path))
            progress.advance(1)
    return with_file_dates(pd.Series(times, paths.index, "datetime64[us]"), paths)
