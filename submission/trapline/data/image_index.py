"""Finding the image files that a competition's ids name, with or without directory and suffix."""

import os
import re
import unicodedata
from collections.abc import Iterator
from pathlib import Path

import pandas as pd

from trapline.data.frames import under
from trapline.io.files import locate
from trapline.io.image_files import PHOTO_SUFFIXES, is_hidden_name
from trapline.io.tables import column_key
from trapline_schema.errors import TraplineError, name_some

_IMAGE_WORDS = "images?|imgs?|photos|pictures|jpe?g|png|features|data|set"
_SAMPLE_SIZE = 50


def find_image_directories(data: Path, split: str) -> list[Path]:
    """The directories of `split` (`train` or `test`): `test`, `test_images`, `images/test`."""
    pattern = f"(?:{_IMAGE_WORDS})?{split}(?:ing)?(?:{_IMAGE_WORDS})?"
    parents = (data, *_match_subdirectories(data, _IMAGE_WORDS))
    return [path for parent in parents for path in _match_subdirectories(parent, pattern)]


def contains_listed_files(root: Path, names: pd.Series) -> bool:
    """Whether any of a sample of `names` is a file relative to `root`."""
    sample = names.sample(min(len(names), _SAMPLE_SIZE), random_state=0)
    return any(locate(path).is_file() for path in under(root, sample))


def resolve_image_paths(names: pd.Series, data: Path, split: str) -> pd.Series:
    """The path of each of `names`. A name that matches no file gets a path that does not exist.

    Raises TraplineError if a name matches several files equally well.
    """
    if contains_listed_files(data, names):
        return under(data, names)
    directories = find_image_directories(data, split)
    index = _build_index(data, directories)
    keys = [_normalize_name(name) for name in names]
    # An integer column drops the leading zeros that file names keep. An exact match comes first.
    padded: dict[str, list[str]] = {}
    for key in sorted(filter(str.isdecimal, index.keys() - keys)):
        padded.setdefault(key.lstrip("0") or "0", []).extend(index[key][1])
    matches = [index[key][1] if key in index else padded.get(key, []) for key in keys]
    for name, paths in zip(names, matches, strict=True):
        if len(paths) > 1:
            raise TraplineError(f"The id {name!r} matches several images: {name_some(paths)}.")
    fallbacks = under(directories[0] if directories else data, names)
    resolved = [(*paths, fallback)[0] for paths, fallback in zip(matches, fallbacks, strict=True)]
    return pd.Series(resolved, names.index, "str")


def _match_subdirectories(parent: Path, pattern: str) -> list[Path]:
    with os.scandir(parent) as entries:
        names = [entry.name for entry in entries if entry.is_dir()]
    return [parent / name for name in sorted(names) if re.fullmatch(pattern, column_key(name))]


def _normalize_name(name: str) -> str:
    return unicodedata.normalize("NFC", name).casefold().replace("\\", "/").removeprefix("./")


def _list_images(data: Path, directories: list[Path]) -> Iterator[Path]:
    """Without `directories`, the search skips those of other splits, which may reuse names."""
    for top in directories or [data, *_match_subdirectories(data, _IMAGE_WORDS)]:
        for directory, subdirectories, files in os.walk(top):
            visible = (name for name in subdirectories if not is_hidden_name(name))
            subdirectories[:] = visible if directories else ()
            for name in files:
                if name.lower().endswith(PHOTO_SUFFIXES) and not is_hidden_name(name):
                    yield Path(directory, name)


def _build_index(data: Path, directories: list[Path]) -> dict[str, tuple[int, list[str]]]:
    """Map each trailing part of each path to its depth and its files. The least deep ones win."""
    index: dict[str, tuple[int, list[str]]] = {}
    root = data.resolve()
    for path in _list_images(data, directories):
        relative_path = path.relative_to(data).as_posix()
        parts = _normalize_name(relative_path).split("/")
        for depth in range(len(parts)):
            name = "/".join(parts[depth:])
            for key in (name, name.rpartition(".")[0]):
                if key not in index or depth < index[key][0]:
                    index[key] = depth, []
                if depth == index[key][0]:
                    index[key][1].append(f"{root}/{relative_path}")
    return index
