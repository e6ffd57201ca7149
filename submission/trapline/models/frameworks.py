"""Importing Keras: late, quietly, and within the CPU quota."""

import importlib
import os
import sys
import threading
from contextlib import nullcontext
from typing import Any

from trapline.system.chatter import without_chatter
from trapline.system.hardware import cpu_count

_IMPORTING = threading.Lock()


def tensorflow_log_level() -> str:
    """How much of TensorFlow's own log to show: only what is fatal, unless the user asks for all.

    Other errors arrive as exceptions. A level of 1 is nobody's choice: importing TensorFlow or JAX
    sets it, and child processes inherit it.
    """
    return "0" if os.environ.get("TF_CPP_MIN_LOG_LEVEL") == "0" else "3"


def import_keras() -> Any:
    os.environ["TF_CPP_MIN_LOG_LEVEL"] = tensorflow_log_level()
    os.environ.setdefault("TF_FORCE_GPU_ALLOW_GROWTH", "true")
    os.environ.setdefault("TF_NUM_INTRAOP_THREADS", str(cpu_count()))
    os.environ.setdefault("TF_NUM_INTEROP_THREADS", str(min(cpu_count(), 4)))
    with _IMPORTING:
        quietly = "keras" not in sys.modules and tensorflow_log_level() != "0"
        with without_chatter() if quietly else nullcontext():
            importlib.import_module("trapline.layers")
    return importlib.import_module("keras")


def keras_gpu_count() -> int:
    keras = import_keras()
    if keras.backend.backend() == "tensorflow":
        return len(importlib.import_module("tensorflow").config.list_physical_devices("GPU"))
    return sum(name.startswith("gpu") for name in keras.distribution.list_devices())
