"""Converting a Keras network for LiteRT, in float32 or int8.

In int8 only the weights are stored so. LiteRT rounds each layer's input as it comes, so no sample
of photos is needed, and no photo can fall outside a range that was measured beforehand.
"""

import importlib
import tempfile
from dataclasses import replace
from pathlib import Path
from typing import Any

from trapline.io.files import atomic_path
from trapline.models.engines import keras_file, litert_file, load_network, read_precision
from trapline.models.frameworks import import_keras
from trapline_schema.manifest import Member, Precision


def can_convert() -> bool:
    """Whether networks can be converted here: the converter reads TensorFlow graphs."""
    return bool(import_keras().backend.backend() == "tensorflow")


def add_litert_form(
    folder: Path, name: str, precision: Precision | None = None, network: Any = None
) -> None:
    """Convert a folder's network, unless that is done. By default it gets what suits it."""
    if litert_file(folder, name).exists() or not can_convert():
        return
    network = network or load_network(keras_file(folder, name))
    with atomic_path(litert_file(folder, name)) as draft:
        draft.write_bytes(convert(network, precision))


def convert(network: Any, precision: Precision | None) -> bytes:
    tf = importlib.import_module("tensorflow")
    one_image = tf.TensorSpec((1, *network.input_shape[1:]), tf.uint8, name="pixels")
    with tempfile.TemporaryDirectory(prefix="trapline-") as saved:
        network.export(saved, verbose=False, input_signature=[one_image])
        converter = tf.lite.TFLiteConverter.from_saved_model(saved)
        if (precision or _suitable_precision(network)) == "int8":
            converter.optimizations = [tf.lite.Optimize.DEFAULT]
        return bytes(converter.convert())


def _suitable_precision(network: Any) -> Precision:
    """A transformer's features survive int8. Those of some convolutional networks do not."""
    in_matrices = sum(w.shape[0] * w.shape[1] for w in network.weights if len(w.shape) == 2)
    return "int8" if in_matrices > network.count_params() / 2 else "float32"


def precision_of(folder: Path, name: str) -> Precision:
    path = litert_file(folder, name)
    return read_precision(path) if path.exists() else "float32"


def with_its_precision(folder: Path, member: Member) -> Member:
    return replace(member, precision=precision_of(folder, member.network))
