"""Decoding alone, at the scale that a model needs: the floor for scoring on a fast GPU."""

import multiprocessing
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from functools import partial
from pathlib import Path

from trapline.imaging.photos import load_photo
from trapline.imaging.views import _scale_needed
from trapline.models.model import load_model
from trapline.system.hardware import cpu_count
from trapline_schema.manifest import View


def _decode_image(views: list[View], path: Path) -> bool:
    return load_photo(path, partial(_scale_needed, views, None)).image is not None


def decode_images(model_directory: str, data_directory: str, worker_kind: str) -> None:
    """`worker_kind` is `threads` or `processes`."""
    (member,) = load_model(Path(model_directory)).manifest.members
    decode = partial(_decode_image, [member.view, *(helper.view for helper in member.helpers)])
    if worker_kind == "threads":
        executor = ThreadPoolExecutor(cpu_count())
    else:
        executor = ProcessPoolExecutor(cpu_count(), multiprocessing.get_context("fork"))
    with executor:
        assert all(executor.map(decode, sorted(Path(data_directory).glob("*.jpg")), chunksize=12))
