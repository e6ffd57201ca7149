import keras
import numpy as np
import pytest

from trapline.models import engines
from trapline.models.engines import KerasEngine, open_engine
from trapline.system.threads import in_threads
from trapline_train.storage.conversion import add_litert_form, precision_of

IMAGES = np.random.default_rng(0).integers(0, 256, (12, 1, 40, 40, 3), np.uint8)


def test_more_threads_than_interpreters_get_their_own_answers(head_run):
    engine = open_engine(head_run, "network")
    np.testing.assert_array_equal(list(in_threads(engine, IMAGES, 5)), list(map(engine, IMAGES)))


@pytest.mark.parametrize(("units", "precision"), [(2, "float32"), (400, "int8")])
def test_only_a_network_of_mostly_dense_layers_gets_int8_unasked(tmp_path, units, precision):
    pixels = keras.Input((8, 8, 3), dtype="uint8")
    patches = keras.layers.Conv2D(64, 4, 4)(keras.layers.Rescaling(1 / 255)(pixels))
    add_litert_form(tmp_path, "n", network=keras.Model(pixels, keras.layers.Dense(units)(patches)))
    assert precision_of(tmp_path, "n") == precision


@pytest.mark.parametrize("usable", [0, 1])
def test_a_gpu_is_used_or_else_said_to_be_idle(head_run, monkeypatch, caplog, usable):
    monkeypatch.setattr(engines, "has_cuda_device", lambda: True)
    monkeypatch.setattr(engines, "keras_gpu_count", lambda: usable)
    engine = open_engine(head_run, "network")
    assert engine.name.startswith("Keras on the GPU" if usable else "LiteRT")
    assert ("THE GPU IS IDLE" in caplog.text) != usable


def test_both_engines_return_each_of_a_networks_outputs(tmp_path):
    pixels = keras.Input((8, 8, 3), dtype="uint8")
    patches = keras.layers.Conv2D(5, 4, 4)(keras.layers.Rescaling(1 / 255)(pixels))
    network = keras.Model(pixels, [keras.layers.GlobalAveragePooling2D()(patches), patches])
    add_litert_form(tmp_path, "n", network=network)
    images = np.random.default_rng(0).integers(0, 256, (11, 8, 8, 3), np.uint8)
    for engine in (KerasEngine(network), open_engine(tmp_path, "n")):
        assert engine.shapes == [(5,), (2, 2, 5)]
        for output, expected in zip(engine(images), network(images), strict=True):
            np.testing.assert_allclose(output, expected, atol=1e-5)
