"""YOLO data sets, as Ultralytics, Roboflow, CVAT and LabelImg write them: a text file per image."""

import os
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from trapline.data.labels import EMPTY, label_key
from trapline.system.console import log
from trapline_schema.errors import TraplineError, name_some
from trapline_train.datasets import yolo_config
from trapline_train.datasets.cameras import ONE_CAMERA, name_cameras
from trapline_train.datasets.dataset import Dataset
from trapline_train.datasets.file_list import from_rows
from trapline_train.datasets.sorted_folders import SPLIT_SEASONS
from trapline_train.datasets.source import Source

_LABEL_DIRECTORIES = {"images": "labels", "Images": "Labels", "JPEGImages": "labels"}
_LABEL_PATTERNS = ("[lL]abels/**/*.txt", "*/[lL]abels/**/*.txt")
# Boxes may overhang the image; coordinates beyond this margin are pixels.
_COORDINATE_MARGIN = 0.5


class _Annotation(NamedTuple):
    """One line of a label file. `x` and `y` are the top left corner, as fractions."""

    label: str
    x: float = 0.0
    y: float = 0.0
    width: float = 0.0
    height: float = 0.0
    by_model: bool = False


def is_yolo_directory(directory: Path) -> bool:
    """Whether it has `images/` and `labels/`, or class names and a text file beside an image."""
    for parent in (directory, *(directory / split for split in SPLIT_SEASONS)):
        for images, labels in _LABEL_DIRECTORIES.items():
            if (parent / images).is_dir() and any((parent / labels).rglob("*.txt")):
                return True
    if not (yolo_config.find_config(directory) or yolo_config.find_class_files(directory)):
        return False
    if any(any(directory.glob(pattern)) for pattern in _LABEL_PATTERNS):
        return True
    return any(map(_find_label_file, yolo_config.list_images(directory, {})))


def read_training(source: Source) -> Dataset:
    """Splits become seasons, and the boxes `drawn_boxes`. An image with no box is `empty`."""
    directory = source.path if source.path.is_dir() else source.path.parent
    config_path = yolo_config.find_config(directory) if source.path.is_dir() else source.path
    config = yolo_config.read_config(config_path) if config_path else {}
    class_names = yolo_config.read_class_names(config_path or directory, config)
    seasons = yolo_config.list_images(directory, config)
    label_files = _select_label_files(directory, seasons)
    records = [
        {
            "name": Path(os.path.relpath(image, directory)).as_posix(),
            "path": str(image),
            "season": seasons[image],
            **annotation._asdict(),
        }
        for image, label_file in label_files.items()
        for annotation in _read_label_file(label_file, class_names, "kpt_shape" in config)
    ]
    rows = pd.DataFrame(records).assign(stamp="", sequence="")
    rows["camera"] = _infer_cameras(rows["name"], class_names)
    dataset = from_rows(source, "yolo", rows)
    spellings = {label_key(label): label for label in dataset.labels}
    boxes = rows.assign(id=rows["name"], label=rows["label"].map(label_key).map(spellings))
    is_drawn = boxes["label"].ne(EMPTY) & ~boxes["by_model"]
    boxes = boxes[is_drawn & boxes["width"].gt(0) & boxes["height"].gt(0)]
    columns = ["id", "label", "x", "y", "width", "height"]
    return replace(dataset, drawn_boxes=boxes[columns].drop_duplicates(ignore_index=True))


def _find_label_file(image: Path) -> Path | None:
    """The text file under `labels/` in place of the last `images/`, else beside `image`."""
    parts, directories = image.parent.parts, [image.parent]
    for index in reversed(range(len(parts))):
        if labels := _LABEL_DIRECTORIES.get(parts[index]):
            directories.insert(0, Path(*parts[:index], labels, *parts[index + 1 :]))
            break
    names = (f"{image.stem}.txt", f"{image.stem}.TXT", f"{image.name}.txt")
    paths = (directory / name for directory in directories for name in names)
    return next(filter(Path.is_file, paths), None)


def _select_label_files(directory: Path, seasons: dict[Path, str]) -> dict[Path, Path | None]:
    """Each image's label file. A split that has none at all is unlabelled, and is dropped."""
    label_files = {image: _find_label_file(image) for image in seasons}
    labelled_seasons = {seasons[image] for image, path in label_files.items() if path}
    if not labelled_seasons:
        raise TraplineError(
            f"No image of {directory} has a YOLO label file. The labels of images/train/a.jpg "
            "belong in labels/train/a.txt."
        )
    if unlabelled := sorted(set(seasons.values()) - labelled_seasons):
        names = name_some(season or "no split" for season in unlabelled)
        log.warning("Left out, since none of their images has a label file: %s.", names)
    selected = {
        image: path for image, path in label_files.items() if seasons[image] in labelled_seasons
    }
    if backgrounds := [image.name for image, path in selected.items() if not path]:
        log.warning("Read as `empty`, since they have no label file: %s.", name_some(backgrounds))
    return selected


def _read_label_file(
    path: Path | None, class_names: dict[int, str], has_keypoints: bool
) -> list[_Annotation]:
    annotations = []
    for number, line in enumerate(yolo_config.read_text(path).splitlines() if path else (), 1):
        try:
            if line.strip():
                annotations.append(_parse_line(line, class_names, has_keypoints))
        except ValueError as error:
            raise TraplineError(f"{path}, line {number}: {error}.") from None
    return annotations or [_Annotation(EMPTY)]


def _parse_line(line: str, class_names: dict[int, str], has_keypoints: bool) -> _Annotation:
    """Parse a box, a polygon or an oriented box. A confidence or a track id may follow either."""
    class_index, *values = map(float, line.split())
    if class_index not in class_names:
        raise ValueError(f"class {class_index:g} is not among the {len(class_names)} class names")
    if len(values) < 4:
        raise ValueError(f"expected a class and at least 4 coordinates, got {line.strip()!r}")
    confidence = values.pop() if len(values) % 2 and not has_keypoints else 1.0
    values = values[:4] if has_keypoints else values
    if not all(-_COORDINATE_MARGIN <= value <= 1 + _COORDINATE_MARGIN for value in values):
        raise ValueError(f"coordinates must be fractions from 0 to 1, got {line.strip()[:60]!r}")
    if len(values) == 4:
        x, y, width, height = values
        values = [x - width / 2, y - height / 2, x + width / 2, y + height / 2]
    clipped = [min(max(value, 0.0), 1.0) for value in values]
    left, top, right, bottom = (bound(clipped[axis::2]) for bound in (min, max) for axis in (0, 1))
    label = class_names[int(class_index)]
    return _Annotation(label, left, top, right - left, bottom - top, 0 < confidence < 1)


def _infer_cameras(names: pd.Series, class_names: dict[int, str]) -> pd.Series:
    """Directories name the camera, except those of the layout and those named after a class."""
    ignored = set(map(label_key, (*_LABEL_DIRECTORIES, *class_names.values(), EMPTY)))

    def select_camera_directories(name: str) -> str:
        parts = name.split("/")[:-1]
        for index in reversed(range(len(parts))):
            key = label_key(parts[index]).removeprefix("obj").rstrip("0123456789")
            if parts[index] in _LABEL_DIRECTORIES or key.removesuffix("data") in SPLIT_SEASONS:
                parts = parts[index + 1 :]
                break
        return "/".join(part for part in parts if label_key(part) not in ignored)

    no_times = pd.Series(pd.NaT, names.index, "datetime64[us]")
    return name_cameras(names.map(select_camera_directories), no_times).replace(ONE_CAMERA, "")
