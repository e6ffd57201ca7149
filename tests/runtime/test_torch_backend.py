"""The PyTorch backend, on the CPU, in each interpreter of TRAPLINE_TORCH_PYTHONS."""

import json
import os
import subprocess
import zipfile

import keras
import numpy as np
import pandas as pd
import pytest
from keras import layers, ops
from tests.helpers import read

from trapline.layers import ClassTokenAndPositions
from trapline.models.engines import open_engine
from trapline_schema.errors import TraplineError
from trapline_train.backbones.transformer import attend
from trapline_train.finder.network import build_head
from trapline_train.storage.conversion import add_litert_form

PYTHONS = list(filter(None, os.environ.get("TRAPLINE_TORCH_PYTHONS", "").split(os.pathsep)))
IMAGES = np.random.default_rng(0).integers(0, 256, (41, 22, 25, 3), np.uint8)
# Runs a network from several threads, with requests of uneven size.
RUN_NETWORK = """
import json, sys
from pathlib import Path
import numpy as np
from trapline.models.engines import open_engine
from trapline.system.threads import in_threads

directory, name = Path(sys.argv[1]), sys.argv[2]
engine = open_engine(directory, name)
requests = np.split(np.load(directory / "images.npy"), [1, 3, 38])
np.savez("outputs.npz", *map(np.concatenate, zip(*in_threads(engine, requests, 4))))
from trapline.models.torch_operators import OPERATORS
print(json.dumps(sorted(OPERATORS.keys() - {n.operator_name for n in engine._graph._nodes})))
"""
# Replaces the GPU by the CPU, and multiplies the outputs of successive batches by sys.argv[2:].
RUN_ON_FAULTY_GPU = """
import sys
from pathlib import Path
import numpy as np, torch
sys.path.append("engine/python")
from trapline.models import torch_engine
from trapline.models.torch_graph import TorchGraph

directory, factors = Path(sys.argv[1]), map(float, sys.argv[2:])

class FaultyGraph:
    def __init__(self, graph):
        self.graph = graph
    def run_batch(self, images):
        factor = next(factors, 1)
        return [factor * rows for rows in torch_engine._run_on_cpu(self.graph, images)]

torch_engine._CudaGraph = FaultyGraph
torch_engine.TorchGraph = lambda flatbuffer, *_: TorchGraph(flatbuffer, "cpu", torch.float32)
engine = torch_engine.TorchEngine(directory / "float32.tflite", use_gpu=True)
np.save("outputs.npy", engine(np.load(directory / "images.npy"))[0])
print(engine.name)
"""


def build_network_with_every_operator():
    keras.utils.set_random_seed(0)
    pixels = keras.Input(IMAGES.shape[1:], dtype="uint8")
    x = layers.Rescaling(1 / 127.5, -1.0)(pixels)
    x = layers.Conv2D(32, 3, 2, "same", activation="relu6", bias_initializer="normal")(x)
    x = layers.DepthwiseConv2D(3, padding="same", depth_multiplier=2, activation="swish")(x)
    x = layers.Conv2D(64, (1, 3), padding="same", groups=4, activation="hard_swish")(8 * x)
    x = layers.MaxPooling2D(3, 2, "same")(x) + layers.AveragePooling2D(3, 2, "same")(x)
    x = layers.AveragePooling2D(2, 1)(layers.ZeroPadding2D(((0, 1), (1, 0)))(x))
    grid = layers.LayerNormalization()(x)
    tokens = ClassTokenAndPositions()(layers.Reshape((-1, 64))(grid))
    tokens = tokens + attend(tokens, "query", "key", "value", "output")
    tokens = layers.Dense(64, activation="gelu")(tokens)
    vector = ops.gelu(tokens[:, 0], approximate=True) / (ops.square(tokens[:, 1]) + 1)
    summaries = [ops.tanh(-vector), ops.sum(tokens[:, 1::2], 1), layers.GlobalMaxPooling2D()(x)]
    summaries += [ops.relu(tokens[:, 2]), ops.relu6(ops.exp(2 * ops.tanh(tokens[:, 3])))]
    summaries += [ops.sqrt(ops.maximum(vector, 0.1))]
    upsampled = layers.UpSampling2D()(build_head(grid.shape[1:])(grid))
    return keras.Model(pixels, [ops.concatenate(summaries, -1), upsampled])


@pytest.fixture(scope="module")
def networks(tmp_path_factory):
    """A directory of .tflite files, and the outputs that Keras gives for IMAGES."""
    directory = tmp_path_factory.mktemp("networks")
    network = build_network_with_every_operator()
    for precision in ("float32", "int8"):
        add_litert_form(directory, precision, precision, network)
    pixels = network.input
    sine = keras.Model(pixels, ops.sin(layers.Rescaling(1 / 255)(pixels)))
    add_litert_form(directory, "sine", network=sine)
    np.save(directory / "images.npy", IMAGES)
    return directory, [np.asarray(output) for output in network(IMAGES)]


@pytest.fixture
def unpacked_zip(head_zip, tmp_path):
    with zipfile.ZipFile(head_zip) as archive:
        archive.extractall(tmp_path)
    return tmp_path


def run_python(python, directory, *arguments, backend="torch"):
    environment = os.environ | {"TRAPLINE_BACKEND": backend, "PYTHONPATH": ""}
    command = [python, *map(str, arguments)]
    return subprocess.run(command, cwd=directory, env=environment, capture_output=True, text=True)


@pytest.mark.parametrize("python", PYTHONS)
@pytest.mark.parametrize(("precision", "tolerance"), [("float32", 1e-5), ("int8", 0.02)])
def test_every_operator_matches_keras(networks, unpacked_zip, python, precision, tolerance):
    directory, expected_outputs = networks
    result = run_python(python, unpacked_zip, "-c", RUN_NETWORK, directory, precision)
    assert result.returncode == 0, result.stderr
    with np.load(unpacked_zip / "outputs.npz") as outputs:
        for actual, expected in zip(outputs.values(), expected_outputs, strict=True):
            assert actual.shape == expected.shape
            assert np.linalg.norm(actual - expected) < tolerance * np.linalg.norm(expected)
    untested_operators = json.loads(result.stdout)
    assert untested_operators == []


@pytest.mark.parametrize("python", PYTHONS)
def test_unsupported_operator_is_named(networks, unpacked_zip, python):
    result = run_python(python, unpacked_zip, "-c", RUN_NETWORK, networks[0], "sine")
    assert "TRAPLINE_BACKEND=torch cannot run sine: operator SIN" in result.stderr


@pytest.mark.parametrize("python", PYTHONS)
def test_zip_writes_the_same_csv_with_torch_as_with_litert(unpacked_zip, held, python):
    (unpacked_zip / "data").symlink_to(held / "data")
    tables = []
    for backend, name in (("torch", "PyTorch on the CPU"), ("litert", "LiteRT on the CPU")):
        result = run_python(python, unpacked_zip, "main.py", backend=backend)
        assert result.returncode == 0 and name in result.stderr, result.stderr
        tables.append(read(unpacked_zip / "submission.csv"))
    pd.testing.assert_frame_equal(*tables, atol=1e-4)


@pytest.mark.parametrize("python", PYTHONS[-1:])
@pytest.mark.parametrize(
    ("factors", "dtype"), [([1], "float16"), ([1.2], "float32"), ([1, 1, "nan"], "float32")]
)
def test_inaccurate_float16_falls_back_to_float32(networks, unpacked_zip, python, factors, dtype):
    directory, (expected, _) = networks
    result = run_python(python, unpacked_zip, "-c", RUN_ON_FAULTY_GPU, directory, *factors)
    assert result.stdout == f"PyTorch on the GPU, {dtype}\n", result.stderr
    np.testing.assert_allclose(np.load(unpacked_zip / "outputs.npy"), expected, atol=1e-3)


@pytest.mark.parametrize("python", PYTHONS[-1:])
def test_gpu_that_disagrees_with_the_cpu_is_rejected(networks, unpacked_zip, python):
    result = run_python(python, unpacked_zip, "-c", RUN_ON_FAULTY_GPU, networks[0], 1.2, 1.2)
    assert "float32.tflite gives other outputs than on the CPU" in result.stderr


def test_unknown_backend_is_refused(head_run, monkeypatch):
    monkeypatch.setenv("TRAPLINE_BACKEND", "onnx")
    with pytest.raises(TraplineError, match="must be litert, torch or keras; got 'onnx'"):
        open_engine(head_run, "network")
