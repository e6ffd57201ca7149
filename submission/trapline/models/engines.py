"""Inference backends: PyTorch or Keras on a GPU, and LiteRT on a CPU."""

import importlib
import os
import queue
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from trapline.arrays import Floats, Pixels
from trapline.models import litert
from trapline.models.frameworks import import_keras, keras_gpu_count
from trapline.system.console import log
from trapline.system.hardware import cpu_count, has_cuda_device
from trapline_schema.errors import TraplineError
from trapline_schema.manifest import Precision
from trapline_schema.platforms import MODULE_DIRECTORY

_BUNDLED_MODULES = Path(__file__).absolute().parents[2] / MODULE_DIRECTORY
# Each of LiteRT's interpreters has its own copy of the weights. Past this, cores share one.
_BYTES_FOR_COPIES, _FEWEST_COPIES = 300_000_000, 2


class Engine(Protocol):
    """Runs a network on a stack of images. Several threads may call it at once.

    It returns an array for each of the network's outputs, whose `shapes` are those for one image.
    """

    name: str
    batch_size: int
    shapes: list[tuple[int, ...]]

    def __call__(self, images: Pixels) -> list[Floats]: ...


def keras_file(folder: Path, network: str) -> Path:
    return folder / f"{network}.keras"


def litert_file(folder: Path, network: str) -> Path:
    return folder / f"{network}.tflite"


def load_network(path: Path) -> Any:
    try:
        return import_keras().saving.load_model(path, compile=False, safe_mode=True)
    except ImportError as error:
        raise TraplineError(f"{path.name} needs Keras 3, which is not here: {error}") from None
    except (ValueError, TypeError, KeyError, OSError) as error:
        cause = str(error).strip().splitlines()[0][:300]
        raise TraplineError(f"{path.name} cannot be loaded safely: {cause}") from None


def open_engine(folder: Path, network: str, use_gpu: bool = True) -> Engine:
    """Load `network` in the backend that TRAPLINE_BACKEND names, or else the fastest that works.

    Without `use_gpu` it always runs as on a server with no GPU.
    """
    if use_gpu and (requested := os.environ.get("TRAPLINE_BACKEND")):
        return _open_requested_backend(requested, folder, network)
    if use_gpu and has_cuda_device() and (engine := _open_gpu_backend(folder, network)):
        return engine
    if litert_file(folder, network).exists():
        try:
            litert.load_library()
        except litert.LiteRtError as error:
            log.warning(
                "LiteRT is unavailable, so %s needs Keras 3 and is slow: %s.", network, error
            )
        else:
            return LiteRtEngine(litert_file(folder, network))
    return KerasEngine(load_network(keras_file(folder, network)))


def _open_requested_backend(backend: str, directory: Path, network: str) -> Engine:
    if backend == "keras":
        return KerasEngine(load_network(keras_file(directory, network)))
    if backend == "litert":
        return LiteRtEngine(litert_file(directory, network))
    if backend != "torch":
        raise TraplineError(f"TRAPLINE_BACKEND must be litert, torch or keras; got {backend!r}.")
    try:
        return _open_torch_backend(litert_file(directory, network), require_gpu=False)
    except (ImportError, NotImplementedError) as error:
        raise TraplineError(f"TRAPLINE_BACKEND=torch cannot run {network}: {error}.") from None


def _open_gpu_backend(directory: Path, network: str) -> Engine | None:
    """Return the first backend that runs `network` on the GPU, or log why none does."""
    # A server's own frameworks may be of any age, and fail with any exception.
    try:
        return _open_torch_backend(litert_file(directory, network), require_gpu=True)
    except Exception as error:
        torch_error = str(error).rstrip(".")
    try:
        return _on_the_gpu(keras_file(directory, network))
    except Exception as error:
        log.warning(
            "THE GPU IS IDLE: nothing can run %s on it. PyTorch: %s. Keras 3: %s",
            network,
            torch_error,
            error,
        )
    return None


def _open_torch_backend(path: Path, require_gpu: bool) -> Engine:
    if not path.exists():
        raise TraplineError(f"{path.name} does not exist; pack with KERAS_BACKEND=tensorflow.")
    has_gpu = importlib.import_module("torch").cuda.is_available()
    if require_gpu and not has_gpu:
        raise TraplineError("torch.cuda.is_available() is False")
    if _BUNDLED_MODULES.is_dir() and str(_BUNDLED_MODULES) not in sys.path:
        sys.path.append(str(_BUNDLED_MODULES))
    from trapline.models.torch_engine import TorchEngine

    return TorchEngine(path, has_gpu)


def _on_the_gpu(path: Path) -> Engine:
    if not keras_gpu_count():
        raise TraplineError("its framework finds no GPU, as when the CUDA libraries are missing.")
    network = load_network(path)
    engine = KerasEngine(network)
    engine(np.zeros((1, *network.input_shape[1:]), np.uint8))  # A faulty driver shows only now.
    return engine


class KerasEngine:
    def __init__(self, network: Any) -> None:
        self._network, self._turn = network, threading.Lock()
        self._flatten = import_keras().tree.flatten
        self.shapes = [tuple(output.shape[1:]) for output in network.outputs]
        on_gpu = keras_gpu_count() > 0
        self.batch_size = 64 if on_gpu else 8
        self.name = f"Keras on the {'GPU' if on_gpu else 'CPU'}, {network.compute_dtype}"
        # A GPU compiles once per shape, so it gets only two.
        self._step = 32 if on_gpu else 1

    def __call__(self, images: Pixels) -> list[Floats]:
        padding = [(0, -len(images) % self._step)] + [(0, 0)] * 3
        padded = np.pad(images, padding)
        with self._turn:
            batches = [
                self._network.predict_on_batch(padded[start : start + self.batch_size])
                for start in range(0, len(padded), self.batch_size)
            ]
        outputs = zip(*map(self._flatten, batches), strict=True)
        return [np.concatenate(parts, dtype=np.float32)[: len(images)] for parts in outputs]


@contextmanager
def _convert_litert_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except litert.LiteRtError as error:
        raise TraplineError(f"LiteRT cannot load {path.name}: {error}.") from None


def read_precision(path: Path) -> Precision:
    """Return the precision of the weights in a .tflite file."""
    with _convert_litert_errors(path):
        return _get_precision(path.read_bytes())


def _get_precision(model_bytes: bytes) -> Precision:
    return "int8" if litert.has_int8_weights(model_bytes) else "float32"


class LiteRtEngine:
    """The engine for CPUs. Each core takes one image at a time, which stays in its cache."""

    batch_size = 1

    def __init__(self, path: Path) -> None:
        self._weights, cores = path.read_bytes(), cpu_count()
        copies = min(cores, max(_FEWEST_COPIES, _BYTES_FOR_COPIES // max(len(self._weights), 1)))
        self._threads = cores // copies
        with _convert_litert_errors(path):
            self.precision = _get_precision(self._weights)
            first = litert.Interpreter(self._weights, self._threads)
        self.shapes = first.output_shapes
        self.name = f"LiteRT on the CPU, {self.precision}"
        # None stands for an interpreter that is started when a thread finds the others busy.
        self._idle: queue.LifoQueue[litert.Interpreter | None] = queue.LifoQueue()
        for interpreter in [None] * (copies - 1) + [first]:
            self._idle.put(interpreter)

    def __call__(self, images: Pixels) -> list[Floats]:
        interpreter = self._idle.get()
        try:
            interpreter = interpreter or litert.Interpreter(self._weights, self._threads)
            results = [interpreter.run_inference(image) for image in images]
        finally:
            self._idle.put(interpreter)
        return [np.concatenate(parts) for parts in zip(*results, strict=True)]
