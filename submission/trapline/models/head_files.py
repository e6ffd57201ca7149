"""Loading a head of any kind from its file of plain arrays."""

import zipfile
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from trapline.models.heads import Head
from trapline.models.kernel import KernelHead
from trapline.models.names_only import NamesOnlyHead
from trapline.models.ridge import RidgeHead
from trapline_schema.errors import TraplineError

HEAD_KINDS: dict[str, Callable[[Mapping[str, Any]], Head]] = {
    "kernel": KernelHead.from_arrays,
    "names only": NamesOnlyHead.from_arrays,
    "ridge": RidgeHead.from_arrays,
}


def load_head(path: Path) -> Head:
    try:
        with np.load(path, allow_pickle=False) as stored:
            # Format version 1 had only one kind, and did not name it.
            return HEAD_KINDS[str(stored.get("kind", "ridge"))](stored)
    except (ValueError, KeyError, EOFError, zipfile.BadZipFile) as error:
        raise TraplineError(f"{path.name} cannot be loaded safely: {error}") from None
