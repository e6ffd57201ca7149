"""The photos that a COCO Camera Traps file lists, as iWildCam 2020's test set does."""

from pathlib import Path

import pandas as pd

from trapline.data.frames import make_frames, under
from trapline.data.labels import category_numbers, label_name
from trapline.data.sequences import group_photos
from trapline.io.documents import read_records
from trapline.io.files import find_json_file
from trapline.io.times import DateOrder, parse_clock
from trapline_schema.documents import COCO_CATEGORIES, COCO_IMAGES
from trapline_schema.errors import TraplineError, name_some
from trapline_schema.manifest import Bursts

IWILDCAM_TEST = "iwildcam2020_test_information.json"
IWILDCAM_TEMPLATE = "sample_submission.csv"
TEST_INFORMATION, TRAIN_ANNOTATIONS = "test_information", "train_annotations"
# This edition's template has the header of 2019's, and asks for counts.
COUNTING_EDITION = "iwildcam2022"
METADATA_DIRECTORY = "metadata"


def list_metadata_directories(data: Path) -> list[Path]:
    """Where iWildCam's JSON files may be. Kaggle's download doubles each directory."""
    return [data, data / METADATA_DIRECTORY, data / METADATA_DIRECTORY / METADATA_DIRECTORY]


def find_iwildcam_file(data: Path, role: str) -> Path | None:
    """The file `iwildcamYEAR_{role}.json` of the competition in `data`."""
    pattern = rf"iwildcam.*_{role}\.json$"
    return find_json_file(list_metadata_directories(data), pattern, "editions of iWildCam")


def find_data_directory(path: Path) -> Path:
    """The competition's top directory, for the JSON file at `path`."""
    candidates = (path.parent.parent.parent, path.parent.parent, path.parent)
    return next(data for data in candidates if path.parent in list_metadata_directories(data))


def read_test_categories(data: Path) -> dict[str, str]:
    """Each category's name by its id, from iWildCam's files in `data`; empty without them."""
    for role in (TEST_INFORMATION, TRAIN_ANNOTATIONS):
        if path := find_iwildcam_file(data, role):
            (categories,) = read_records(path, (COCO_CATEGORIES,), required=False)
            if len(categories):
                return dict(
                    zip(category_numbers(categories["id"]), categories["name"], strict=True)
                )
    return {}


def read_test(path: Path, bursts: Bursts) -> tuple[pd.DataFrame, dict[str, str]]:
    """The frames, and each category's id."""
    images, categories = read_records(path, (COCO_IMAGES, COCO_CATEGORIES))
    frames = frames_of_images(path, images, photo_root(path, images, "test"), bursts)
    return frames, ids_by_name(categories)


def ids_by_name(categories: pd.DataFrame) -> dict[str, str]:
    names, ids = categories["name"].map(label_name), category_numbers(categories["id"])
    return dict(zip(names, ids, strict=True))


def photo_root(path: Path, images: pd.DataFrame, part: str) -> Path:
    """Find the folder that the file names start from: the JSON file's, or one beside it."""
    sample = images["file_name"].iloc[:: max(1, len(images) // 50)]
    data = find_data_directory(path)
    roots = [path.parent / part, path.parent / "images", path.parent]
    roots += [data / part, data / part / part, data / f"{part}_images", data / "images", data]
    return max(roots, key=lambda root: sum(Path(file).exists() for file in under(root, sample)))


def require_unique_ids(path: Path, records: pd.DataFrame) -> None:
    if not records["id"].is_unique:
        repeated = records["id"][records["id"].duplicated()]
        raise TraplineError(f"{path} defines the id {name_some(repeated)} more than once.")


def frames_of_images(
    path: Path, images: pd.DataFrame, root: Path, bursts: Bursts, order: DateOrder | None = None
) -> pd.DataFrame:
    require_unique_ids(path, images)
    ids, locations, paths = images["id"], images["location"], under(root, images["file_name"])
    stamps = images["datetime"].where(images["datetime"].ne(""), images["date_captured"])
    times = parse_clock(stamps, path, order, paths)
    photos = pd.DataFrame(
        {
            "name": ids,
            "camera": locations,
            # Photos from unknown cameras are never grouped by their times.
            "time": times.where(locations.ne("") | images["seq_id"].ne("")),
            "season": images["season"],
            "sequence": images["seq_id"],
        }
    )
    numbers = pd.to_numeric(images["frame_num"], errors="coerce")
    sequences = group_photos(photos, bursts)
    return make_frames(ids, paths, sequences, times, locations, images["season"], numbers)
