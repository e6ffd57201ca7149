"""The files that hold a finder's head: the built-in one, or a user's own."""

import zipfile
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from trapline.arrays import Floats
from trapline.io.files import atomic_path
from trapline_schema.errors import TraplineError
from trapline_train.recipes.recipe import FinderSettings

BUILT_IN = Path(__file__).with_name("weights.npz")


def read_head(settings: FinderSettings) -> list[Floats]:
    path = Path(settings.weights or BUILT_IN)
    try:
        with path.open("rb") as file, np.load(file, allow_pickle=False) as stored:
            names = sorted(name for name in stored if name.startswith(f"{settings.backbone} "))
            weights = [stored[name] for name in names]
    except (ValueError, EOFError, zipfile.BadZipFile) as error:
        raise TraplineError(f"{path} does not hold a finder: {error}") from None
    if not weights:
        raise TraplineError(f"{path} has no finder for the backbone {settings.backbone}.")
    return weights


def write_heads(path: Path, heads: Mapping[str, Sequence[Floats]]) -> None:
    """Store a head for each backbone."""
    arrays = {f"{name} {at:02}": each for name in heads for at, each in enumerate(heads[name])}
    with atomic_path(path) as draft:
        np.savez_compressed(draft, allow_pickle=False, **arrays)
