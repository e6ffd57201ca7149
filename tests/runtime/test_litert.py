"""The ctypes bindings, against the Python interpreter of the same wheel."""

import importlib.metadata
import threading
import time
from importlib.resources import files

import keras
import numpy as np
import psutil
import pytest
from ai_edge_litert.interpreter import Interpreter as ReferenceInterpreter

from trapline.models import litert
from trapline.models.engines import LiteRtEngine, open_engine
from trapline_schema.errors import TraplineError
from trapline_train.storage.conversion import convert

IMAGE = np.random.default_rng(0).integers(0, 256, (256, 256, 3), np.uint8)


@pytest.fixture(scope="module")
def models():
    pixels = keras.Input(IMAGE.shape, dtype="uint8")
    features = keras.layers.Rescaling(1 / 255)(pixels)
    for _ in range(3):
        features = keras.layers.Conv2D(96, 3, activation="relu")(features)
    network = keras.Model(pixels, keras.layers.GlobalAveragePooling2D()(features))
    return {precision: convert(network, precision) for precision in ("float32", "int8")}


def test_the_bindings_match_the_installed_and_the_pinned_release():
    assert importlib.metadata.version(litert.PACKAGE) == litert.VERSION
    pins = files("trapline_harness").joinpath("engine-wheels.txt").read_text()
    assert f"ai-edge-litert=={litert.VERSION} " in pins


@pytest.mark.parametrize("thread_count", [1, 3])
@pytest.mark.parametrize("precision", ["float32", "int8"])
def test_outputs_equal_those_of_the_wheels_interpreter(models, precision, thread_count):
    reference = ReferenceInterpreter(model_content=models[precision], num_threads=thread_count)
    (expected,) = reference.get_signature_runner()(pixels=IMAGE[None]).values()
    interpreter = litert.Interpreter(models[precision], thread_count)
    (actual,) = interpreter.run_inference(IMAGE)
    interpreter.run_inference(255 - IMAGE)  # It must not overwrite the earlier result.
    np.testing.assert_array_equal(actual, expected)
    assert litert.has_int8_weights(models[precision]) == (precision == "int8")


def test_more_than_ten_outputs_keep_their_order():
    pixels = keras.Input((4, 4, 3), dtype="uint8")
    scaled = keras.layers.Rescaling(1 / 255)(pixels)
    widths = [5, 1, 12, 3, 9, 2, 7, 11, 4, 10, 6, 8]
    network = keras.Model(pixels, [keras.layers.Dense(width)(scaled) for width in widths])
    interpreter = litert.Interpreter(convert(network, "float32"), 1)
    assert interpreter.output_shapes == [(4, 4, width) for width in widths]
    image = IMAGE[:4, :4]
    for actual, expected in zip(
        interpreter.run_inference(image), network(image[None]), strict=True
    ):
        np.testing.assert_allclose(actual, expected, atol=1e-5)


def test_native_threads_are_started_and_released(models):
    def list_thread_ids():
        return {thread.id for thread in psutil.Process().threads()}

    before = list_thread_ids()
    interpreter = litert.Interpreter(models["float32"], 4)
    started = list_thread_ids() - before
    assert len(started) >= 3
    del interpreter
    assert len(started - list_thread_ids()) >= 3


def test_inference_releases_the_gil(models):
    interpreter = litert.Interpreter(models["float32"], 1)
    thread = threading.Thread(target=lambda: [interpreter.run_inference(IMAGE) for _ in range(3)])
    thread_start_time, process_start_time = time.thread_time(), time.process_time()
    thread.start()
    while thread.is_alive():
        pass
    # With the GIL held, this thread would get a 5 ms time slice per inference.
    assert time.thread_time() - thread_start_time > 0.25 * (
        time.process_time() - process_start_time
    )


@pytest.mark.parametrize("kept_fraction", [0, 0.001, 0.5, 0.9999])
def test_a_truncated_model_is_a_clear_error(models, tmp_path, kept_fraction):
    (path := tmp_path / "n.tflite").write_bytes(
        models["int8"][: int(kept_fraction * len(models["int8"]))]
    )
    with pytest.raises(TraplineError, match=r"cannot load n\.tflite.*corrupt or truncated"):
        LiteRtEngine(path)


def test_an_image_of_another_shape_is_refused(models):
    with pytest.raises(ValueError, match=r"Expected an image of \(256, 256, 3\)"):
        litert.Interpreter(models["int8"], 1).run_inference(IMAGE[:1])


def test_a_library_that_cannot_load_falls_back_to_keras(head_run, tmp_path, monkeypatch, caplog):
    (tmp_path / "libLiteRt.so").write_bytes(b"not a library")
    monkeypatch.setattr(litert, "find_library", lambda: tmp_path / "libLiteRt.so")
    monkeypatch.setattr(litert, "load_library", litert.load_library.__wrapped__)
    assert open_engine(head_run, "network").name.startswith("Keras on the CPU")
    assert "LiteRT is unavailable" in caplog.text and "libLiteRt.so" in caplog.text
