"""The class names and image lists of a YOLO data set, from `data.yaml` or `classes.txt`."""

import os
import re
from pathlib import Path
from typing import Any

import yaml

from trapline.io.clips import is_clip
from trapline.system.console import log
from trapline_schema.errors import TraplineError, name_some
from trapline_train.datasets.cards import find_photos
from trapline_train.datasets.sorted_folders import SPLIT_SEASONS

YAML_SUFFIXES = (".yaml", ".yml")
_CLASS_FILES = ("classes.txt", "obj.names", "classes.names", "_darknet.labels")


def find_config(directory: Path) -> Path | None:
    """`data.yaml`, else the one YAML file in `directory` that has the key `names`."""
    if (directory / "data.yaml").is_file():
        return directory / "data.yaml"
    paths = [
        path
        for path in sorted(directory.glob("[!.]*.y*ml"))
        if path.suffix in YAML_SUFFIXES and re.search(rb"(?m)^\W{0,3}names *:", path.read_bytes())
    ]
    if len(paths) > 1:
        raise TraplineError(
            f"{directory} holds several YOLO files: {name_some(path.name for path in paths)}. "
            "Pass one of them in place of the directory."
        )
    return paths[0] if paths else None


def find_class_files(directory: Path) -> list[Path]:
    """LabelImg writes one into each directory of labels."""
    splits = [directory / split for split in SPLIT_SEASONS]
    parents = [directory, directory / "images", directory / "labels", *splits]
    parents += [path for split in splits for path in (split / "labels", split / "images")]
    parents += [directory / "labels" / split for split in SPLIT_SEASONS]
    paths = (parent / name for parent in parents for name in _CLASS_FILES)
    return [path for path in paths if path.is_file()]


def read_text(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeError:
        raise TraplineError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None


def read_config(path: Path) -> dict[str, Any]:
    """Every scalar stays text, so that a class named `no` or `007` keeps its name."""
    try:
        config = yaml.load(read_text(path), yaml.BaseLoader)
    except (yaml.YAMLError, RecursionError) as error:
        raise TraplineError(f"{path} is not valid YAML: {error}") from None
    if not isinstance(config, dict):
        raise TraplineError(f"{path} must be a YAML mapping with the key `names`.")
    return config


def read_class_names(path: Path, config: dict[str, Any]) -> dict[int, str]:
    """Each class name by its index. `path` is the YAML file of `config`, or else a directory."""
    names = config.get("names") or _read_class_files(path if path.is_dir() else path.parent)
    if isinstance(names, list):
        names = {str(index): name for index, name in enumerate(names)}
    if not isinstance(names, dict) or not all(
        key.isdecimal() and isinstance(name, str) for key, name in names.items()
    ):
        raise TraplineError(f"{path}: `names` must be a list of names, or map indices to names.")
    if config.get("nc") and config["nc"] != str(len(names)):
        raise TraplineError(f"{path}: `nc` is {config['nc']}, but there are {len(names)} names.")
    return {int(key): name.strip() for key, name in names.items() if name.strip()}


def _read_class_files(directory: Path) -> list[str]:
    paths = find_class_files(directory)
    if not paths:
        raise TraplineError(
            f"{directory} has YOLO labels but no class names. Add data.yaml with `names`, or "
            "classes.txt with one name per line."
        )
    lists = {
        path: [line.strip() for line in read_text(path).rstrip().splitlines()] for path in paths
    }
    longest = max(lists.values(), key=len)
    if any(names != longest[: len(names)] for names in lists.values()):
        raise TraplineError(f"These files list different classes: {name_some(paths)}.")
    return longest


def list_images(directory: Path, config: dict[str, Any]) -> dict[Path, str]:
    """The season of each image. An image of several splits takes the first, from train to test."""
    splits = [split for split in SPLIT_SEASONS if config.get(split)]
    if not splits:
        return {path: _infer_season(path, directory) for path in _list_directory(directory)}
    roots = [directory / _normalize_entry(config.get("path") or "."), directory]
    seasons: dict[Path, str] = {}
    missing: list[str] = []
    for split in sorted(
        splits, key=lambda split: ("train", "validation", "test").index(SPLIT_SEASONS[split])
    ):
        for entry in config[split] if isinstance(config[split], list) else [config[split]]:
            for path in _expand_entry(_normalize_entry(entry), roots, missing):
                seasons.setdefault(path, SPLIT_SEASONS[split])
    if not seasons:
        raise TraplineError(
            f"The YAML file in {directory} lists no image that exists: {name_some(missing)}."
        )
    if missing:
        log.warning("Listed for %s, but not found: %s.", directory, name_some(missing))
    return seasons


def _normalize_entry(entry: object) -> str:
    return str(entry).strip().replace("\\", "/")


def _expand_entry(entry: str, roots: list[Path], missing: list[str]) -> list[Path]:
    """The images of a directory, or of a text file that lists them. Extends `missing`."""
    path = _resolve_entry(entry, roots)
    if path is None:
        missing.append(entry)
        return []
    if path.is_dir():
        return _list_directory(path) if any(path.iterdir()) else []
    if path.suffix.lower() != ".txt":
        return [path]
    lines = filter(None, map(_normalize_entry, read_text(path).splitlines()))
    image_lines = (line for line in lines if not line.lower().endswith(".txt"))
    return [
        image
        for line in image_lines
        for image in _expand_entry(line, [path.parent, *roots], missing)
    ]


def _resolve_entry(entry: str, roots: list[Path]) -> Path | None:
    """Roboflow prefixes `../`, and paths from another machine match by their last components."""
    parts = entry.rstrip("/").split("/")
    tails = ("/".join(parts[start:]) for start in range(1, len(parts) - 1))
    # A single component is only trusted if it names the split, unlike `images`.
    last = parts[-1:] if Path(parts[-1]).stem.casefold() in SPLIT_SEASONS else []
    for candidate in (entry.removeprefix("../"), entry, *tails, *last):
        for root in roots:
            if (path := Path(os.path.normpath(root / candidate))).exists():
                return path
    return None


def _list_directory(directory: Path) -> list[Path]:
    """The images under `directory`, with symbolic links unresolved so that labels are found."""
    resolved = directory.resolve()
    paths = (path for path in find_photos(directory)["path"] if not is_clip(path))
    return [directory / Path(path).relative_to(resolved) for path in paths]


def _infer_season(path: Path, directory: Path) -> str:
    parts = (part.casefold() for part in path.parent.relative_to(directory).parts)
    names = (part.removeprefix("obj_").removesuffix("_data") for part in parts)  # As CVAT has them.
    return next(filter(None, map(SPLIT_SEASONS.get, names)), "")
