"""The locations where a new file or directory would change how trapline reads what is there."""

from collections.abc import Collection, Iterable
from fnmatch import fnmatch
from itertools import islice
from pathlib import Path

from trapline_harness.output_kinds import MARKED_DIRECTORIES, SMOKE_OUTPUT, OutputKind

# With one of these, a data set is read from tables of fixed names, and other entries are ignored.
_LAYOUT_MARKERS = (
    *("train_labels.csv", "train_metadata.csv", "train_features.csv", "datapackage.json"),
    *("submission_format.csv", "sample_submission.csv", "iwildcam*_train_annotations.json"),
    "metadata/iwildcam*_train_annotations.json",
)
# The names that the readers look for in a data set's directory.
_DATASET_TABLES = (
    *_LAYOUT_MARKERS,
    *(
        f"{split}{suffix}.csv"
        for split in ("train", "test")
        for suffix in ("", "_labels", "_metadata", "_features", "_values")
    ),
    *("images.csv", "images_*.csv", "deployments.csv", "media.csv", "observations.csv", "*.json"),
    *("labels.csv", "training_labels.csv", "metadata.csv", "*sample*submission*.csv"),
    *("categories.csv", "classes.csv", "class_names.csv", "label_map.csv"),
)
_SAMPLED_ENTRY_COUNT = 1000


def find_conflict(path: Path, kind: OutputKind, inputs: Collection[Path]) -> str | None:
    """Describe what an output of `kind` at `path` would disturb, or return None."""
    # A file is written by a rename, which replaces a symbolic link and does not follow it.
    target = path.resolve() if kind.is_directory else path.parent.resolve() / path.name
    input_directories = [input_path.resolve() for input_path in inputs if input_path.is_dir()]
    if conflict := _find_reserved_name(target):
        return conflict
    if not kind.is_directory:
        return _find_file_conflict(target, input_directories)
    return _find_image_conflict(target, input_directories) if kind.contains_images else None


def list_dataset_tables(directory: Path) -> list[Path]:
    """The tables that a reader may open in `directory`, any of which may be a link."""
    return [path for pattern in _DATASET_TABLES for path in directory.glob(pattern)]


def _matches_patterns(name: str, patterns: Iterable[str]) -> bool:
    """Ignores case, as the file systems of macOS and Windows do."""
    return any(fnmatch(name.lower(), pattern.lower()) for pattern in patterns)


def _find_reserved_name(target: Path) -> str | None:
    for entry in (target, *target.parents):
        for kind in (*MARKED_DIRECTORIES, SMOKE_OUTPUT):
            if entry == target and kind.marker == entry.name.lower():
                return f"would make {entry.parent} look like {kind.description}"
            is_reserved = _matches_patterns(entry.name, kind.reserved_names)
            has_marker = is_reserved and (entry.parent / str(kind.marker)).exists()
            if has_marker and kind.matches(entry.parent):
                return f"conflicts with {entry.name} in {entry.parent}, which is {kind.description}"
    return None


def _find_file_conflict(target: Path, input_directories: Collection[Path]) -> str | None:
    directory = target.parent
    if _is_image_name(target.name):
        return "would be read as an image, because of its suffix"
    if _get_marked_kind(directory):
        return None
    if _has_layout_marker(directory):
        is_read = _matches_patterns(target.name, _DATASET_TABLES)
    else:  # Any table here is taken for the labels.
        is_dataset = directory in input_directories or _has_class_directories(directory)
        is_read = is_dataset and _matches_patterns(target.name, ("[!.]*.csv", "[!.]*.json"))
    return f"would be read as a table of the data set {directory}" if is_read else None


def _find_image_conflict(target: Path, input_directories: Collection[Path]) -> str | None:
    for directory in (target, *target.parents):
        if _has_layout_marker(directory) or _get_marked_kind(directory):
            continue
        if directory in input_directories or _has_class_directories(directory):
            return f"is inside the data set {directory}, and its images would be read as part of it"
    return None


def _get_marked_kind(directory: Path) -> OutputKind | None:
    return next((kind for kind in MARKED_DIRECTORIES if kind.matches(directory)), None)


def _has_layout_marker(directory: Path) -> bool:
    return any(any(directory.glob(pattern)) for pattern in _LAYOUT_MARKERS)


def _has_class_directories(directory: Path) -> bool:
    """Whether `directory` is a data set with a subdirectory per species, and no table."""
    from trapline_train.datasets.vocabulary import is_species_name

    entries = list(islice(directory.glob("[!.]*"), _SAMPLED_ENTRY_COUNT))
    if any(entry.suffix.lower() == ".csv" for entry in entries):
        return False
    class_directories = [
        entry
        for entry in entries
        if is_species_name(entry.name) and any(_is_image_name(p.name) for p in entry.glob("*"))
    ]
    # A directory of albums or projects may also have a few that are named after animals.
    return len(class_directories) >= max(2, sum(map(Path.is_dir, entries)) / 2)


def _is_image_name(name: str) -> bool:
    from trapline.io.clips import CLIP_SUFFIXES
    from trapline_train.datasets.cards import PHOTO_SUFFIXES

    return name.lower().endswith(PHOTO_SUFFIXES + CLIP_SUFFIXES)
