"""Labelled photos with no table: sorted into folders by species, or tagged with keywords."""

import numpy as np
import pandas as pd

from trapline.data.camera_names import is_made_by_camera
from trapline.data.frames import make_frames
from trapline.data.sequences import group_photos
from trapline.imaging.motion import scene_print, sketch
from trapline.imaging.photos import load_photo
from trapline_schema.errors import TraplineError, name_some
from trapline_schema.manifest import Bursts
from trapline_train.datasets import keywords
from trapline_train.datasets.cameras import ONE_CAMERA, name_cameras
from trapline_train.datasets.cards import find_photos, read_times
from trapline_train.datasets.dataset import Dataset, label_frames
from trapline_train.datasets.source import Source
from trapline_train.datasets.vocabulary import is_habitat_name, is_species_name, names_a_place

TEST_PART = "test"
SPLIT_SEASONS = {"train": "train", "training": "train", "test": TEST_PART, "testing": TEST_PART}
SPLIT_SEASONS |= dict.fromkeys(("val", "valid", "validation", "eval", "dev"), "validation")
_PHOTOS_COMPARED, _SAME_SCENE = 200, 0.8


def read(source: Source) -> Dataset:
    """Read a tree of labelled photos. Top folders such as `train` and `test` become seasons."""
    photos = find_photos(source.path).assign(sequence="")
    levels = (
        photos["folder"].str.split("/", expand=True).fillna("").rename(columns=lambda at: at + 1)
    )
    parts = levels[1].str.casefold().map(SPLIT_SEASONS)
    is_split = bool((parts.notna() | levels[1].eq("")).all() and parts.notna().any())
    photos["season"] = parts.fillna("").astype("str") if is_split else ""
    named_levels = levels.drop(columns=1) if is_split else levels

    level = source.species_level
    if not level and not source.columns:
        level = _level_of_animals(source, named_levels)
    if not level:
        labels = keywords.read_species(photos["path"], source.columns.get("label"))
        level = None if len(labels) else _level_by_elimination(source, named_levels, photos)
    if level and not source.species_level:
        _reject_habitat_directories(source, _names(levels[level]), level)
    if level:
        is_species = _mark_level(levels, level)
        labels = levels.where(is_species).stack().dropna().droplevel(1)
        levels = levels.mask(is_species, "")

    photos["time"] = read_times(photos["path"])
    if source.camera_level is not None:
        photos["camera"] = name_cameras(photos["folder"], photos["time"], source.camera_level)
    else:
        places = levels.drop(columns=1) if is_split else levels
        folders = ["/".join(filter(None, row)) for row in places.to_numpy().tolist()]
        photos["camera"] = name_cameras(pd.Series(folders, dtype="str"), photos["time"])
    # Where the camera is unknown, only photos of one folder may share a burst.
    unknown = photos["camera"].eq(ONE_CAMERA)
    apart = photos["season"] + "/" + photos["camera"].mask(unknown, photos["folder"])
    frames = make_frames(
        photos["name"],
        photos["path"],
        group_photos(photos.assign(camera=apart), Bursts()),
        photos["time"],
        photos["camera"].mask(unknown, ""),
        photos["season"],
    )
    names = photos["name"][labels.index]
    return label_frames(source.path, "folders" if level else "keywords", frames, names, labels)


def _mark_level(levels: pd.DataFrame, level: int) -> pd.DataFrame:
    depths = levels.ne("").sum(axis=1).to_numpy()[:, None]
    wanted = level if level > 0 else depths + 1 + level
    marks = levels.ne("") & (levels.columns.to_numpy() == wanted + 0 * depths)
    if not marks.any(axis=None):
        raise TraplineError(f"--species-level is {level}, and no photo is that many folders down.")
    return marks


def _names(level: pd.Series) -> list[str]:
    return [name for name in level.unique() if name]


def _level_of_animals(source: Source, levels: pd.DataFrame) -> int | None:
    """The one level whose folders are named after animals."""
    found = []
    for level in levels:
        names = _names(levels[level])
        if sum(map(is_species_name, names)) >= max(sum(map(names_a_place, names)), 1):
            found.append(level)
    if len(found) > 1:
        raise _ambiguous(source, levels[found])
    return found[0] if found else None


def _level_by_elimination(source: Source, levels: pd.DataFrame, photos: pd.DataFrame) -> int:
    """The one level that nothing marks as cameras, for species in words that trapline lacks."""
    varied = [level for level in levels if len(_names(levels[level])) > 1]
    if not varied:
        raise TraplineError(
            f"{source.path} is in no layout that trapline knows. Expected train_metadata.csv and "
            "train_labels.csv, a COCO Camera Traps file, datapackage.json, a CSV of file and "
            "label, a folder of photos per species, or species in the photos' keywords."
        )
    possible = [level for level in varied if not _holds_cameras(levels, level, photos)]
    if len(possible) > 1:
        raise _ambiguous(source, levels[possible])
    if not possible:
        raise TraplineError(
            f"{source.path} looks like unlabelled cards: its folders, such as "
            f"{name_some(_names(levels[varied[0]]), 3)}, seem to be cameras and not species. "
            f"If they are species, say so with --species-level {varied[0]}."
        )
    return int(possible[0])


def _reject_habitat_directories(source: Source, names: list[str], level: int) -> None:
    if habitats := [name for name in names if is_habitat_name(name)]:
        raise TraplineError(
            f"Level {level} of {source.path} mixes possible species with directories that are "
            f"named like sites or habitats: {name_some(habitats)}. Move those out, or pass "
            f"--species-level {level} to read them all as species."
        )


def _ambiguous(source: Source, levels: pd.DataFrame) -> TraplineError:
    shown = (f"level {level} has {name_some(_names(levels[level]), 3)}" for level in levels)
    return TraplineError(
        f"It is not clear which folders of {source.path} are the species: {'; '.join(shown)}. "
        "Say which with --species-level N, where -1 is each photo's own folder."
    )


def _holds_cameras(levels: pd.DataFrame, level: int, photos: pd.DataFrame) -> bool:
    names = _names(levels[level])
    below = (name for each in levels.loc[:, level + 1 :] for name in _names(levels[each]))
    return (
        2 * sum(map(names_a_place, names)) >= len(names)
        or any(map(is_made_by_camera, below))
        or _is_numbered_by_cameras(photos)
        or _has_one_scene_each(levels[level], photos["path"])
    )


def _is_numbered_by_cameras(photos: pd.DataFrame) -> bool:
    """Whether each folder's files run from 1 with no gap, as sorted photos' do not."""
    numbers = pd.to_numeric(photos["name"].str.extract(r"(?:^|/)[A-Z_]{4}(\d{4})\.\w+$")[0])
    by_folder = numbers.groupby(photos["folder"])
    return bool(numbers.notna().all() and (by_folder.max() <= by_folder.size()).all())


def _has_one_scene_each(folders: pd.Series, paths: pd.Series) -> bool:
    """Whether nearly every photo shares its background with its own folder's, and no other's."""
    each = max(_PHOTOS_COMPARED // folders.nunique(), 4)
    rows = folders.sample(frac=1, random_state=0).groupby(folders).head(each).index
    images = {row: load_photo(paths[row], lambda _: 0.01).image for row in rows}
    scenes = {row: scene_print(sketch(image)) for row, image in images.items() if image}
    if len(scenes) < 2:
        return False
    prints, owners = np.stack(list(scenes.values())), folders[list(scenes)].to_numpy()
    likeness = prints @ prints.T - 2 * np.eye(len(prints))
    at_home = (likeness.max(axis=1) > _SAME_SCENE) & (owners[likeness.argmax(axis=1)] == owners)
    return bool(at_home.mean() >= 0.8)
