"""The ways in which people keep labelled photos. Each becomes the same `Dataset`."""

from dataclasses import replace
from pathlib import Path

from trapline.data.categories import CATEGORIES_FILE
from trapline.data.coco import TRAIN_ANNOTATIONS, find_iwildcam_file
from trapline.data.detections import attach_detections, find_detections
from trapline.data.image_index import find_image_directories
from trapline.data.templates import list_templates
from trapline_schema.errors import TraplineError, name_some
from trapline_train.datasets import (
    camtrap_dp,
    coco,
    competition,
    file_list,
    kaggle,
    sorted_folders,
    wildlife_insights,
    wilds,
    yolo,
)
from trapline_train.datasets.dataset import Dataset
from trapline_train.datasets.source import Source
from trapline_train.datasets.yolo_config import YAML_SUFFIXES

_TABLE_LAYOUTS = ("csv", "hakuna", "competition", "kaggle", "coco", "wilds", "wildlife-insights")
_LAYOUTS_OF_OPTIONS = {
    "columns": ("--column", ("csv", "hakuna", "competition", "kaggle", "keywords")),
    "date_order": ("--date-order", _TABLE_LAYOUTS),
    "images": ("--images", (*_TABLE_LAYOUTS, "camtrap-dp")),
    "camera_level": ("--camera-level", ("csv", "folders", "keywords")),
    "species_level": ("--species-level", ("folders",)),
}


def read_dataset(data: Source | Path) -> Dataset:
    source = data if isinstance(data, Source) else Source(data)
    source = replace(source, path=source.path.resolve())
    dataset = _read_layout(source)
    for name, (option, layouts) in _LAYOUTS_OF_OPTIONS.items():
        if getattr(source, name) not in (None, {}) and dataset.layout not in layouts:
            raise TraplineError(f"{option} does not apply to the {dataset.layout} layout.")
    folder = source.path if source.path.is_dir() else source.path.parent
    detections = source.detections or find_detections(folder)
    return replace(dataset, frames=attach_detections(dataset.frames, detections))


def _read_layout(source: Source) -> Dataset:
    path = source.path
    if path.name in (*competition.OWN_FILES, camtrap_dp.DESCRIPTOR):
        path = path.parent
    if path.name == wilds.METADATA_FILE and wilds.is_wilds_directory(path.parent):
        path = path.parent
    source = replace(source, path=path)
    if wildlife_insights.image_tables(path):
        return wildlife_insights.read_training(source)
    if path.is_file():
        if path.suffix.lower() in YAML_SUFFIXES:
            return yolo.read_training(source)
        if kaggle.is_label_table(source):
            return kaggle.read_training(replace(source, path=path.parent))
        is_json = path.suffix.lower() == ".json"
        return coco.read_training(source) if is_json else file_list.read_training(source)
    if any((path / name).exists() for name in competition.OWN_FILES):
        is_kaggle = kaggle.is_kaggle_directory(source)
        return kaggle.read_training(source) if is_kaggle else competition.read_training(source)
    if (path / camtrap_dp.DESCRIPTOR).exists():
        return camtrap_dp.read_training(source)
    return sorted_folders.read(source) if source.species_level else _read_directory(source)


def _read_directory(source: Source) -> Dataset:
    """Read a directory whose layout no fixed file name identifies."""
    directory = source.path
    if annotations := find_iwildcam_file(directory, TRAIN_ANNOTATIONS):
        return coco.read_training(replace(source, path=annotations))
    if (directory / file_list.IMAGES).exists():
        return _read_layout(replace(source, path=directory / file_list.IMAGES))
    if wilds.is_wilds_directory(directory):
        return wilds.read_training(source)
    if kaggle.is_kaggle_directory(source):
        return kaggle.read_training(source)
    try:
        if table := _find_table(source):
            return _read_layout(replace(source, path=table))
    except TraplineError:
        # Exports to YOLO come with other JSON and CSV files, such as Label Studio's notes.json.
        if not yolo.is_yolo_directory(directory):
            raise
    if yolo.is_yolo_directory(directory):
        return yolo.read_training(source)
    if list_templates(directory):  # The test images of a competition have no labels.
        training_directories = find_image_directories(directory, "train")
        if len(training_directories) == 1:
            return sorted_folders.read(replace(source, path=training_directories[0]))
    return sorted_folders.read(source)


def _find_table(source: Source) -> Path | None:
    folder = source.path
    detections = source.detections.resolve() if source.detections else find_detections(folder)
    tables = [
        path
        for path in sorted(folder.glob("[!.]*"))
        if path.suffix.lower() in (".json", ".csv") and path != detections
    ]
    if templates := list_templates(folder):
        names = ("submission.csv", "test.csv", CATEGORIES_FILE, *(path.name for path in templates))
        tables = [path for path in tables if path.name not in names]
    if len(tables) > 1:
        raise TraplineError(
            f"{folder} holds several tables: {name_some(path.name for path in tables)}. "
            "Name the one with the labels in place of the folder."
        )
    return tables[0] if tables else None
