"""A user-defined backbone declares its weights, and an edit to it is never ignored."""

import sys

import numpy as np
import pytest
from safetensors.numpy import save_file
from tests import tiny
from tests.helpers import TINY, photo

from trapline.models.engines import load_network
from trapline_schema.errors import TraplineError
from trapline_schema.manifest import View
from trapline_train.backbones import Backbone, find_backbone
from trapline_train.storage.fingerprints import compute_backbone_digest

BACKBONE_SOURCE = '''
"""A backbone."""
from pathlib import Path
import keras
from trapline_train.backbones import Backbone

def build_features(pixels):
    from custom_constants import SCALE  # Imported late.
    pooled = keras.layers.GlobalAveragePooling2D()(keras.layers.Rescaling(SCALE)(pixels))
    bias = float(Path(__file__).with_name("bias.txt").read_text())
    initializer = keras.initializers.Constant(bias)
    return keras.layers.Dense(8, "relu", bias_initializer=initializer)(pooled)

BACKBONE = Backbone(build_features, initial_weights="features")
'''
BACKBONE_NAME = "custom_backbone:BACKBONE"


def unload_modules():
    for name in ("custom_backbone", "custom_constants"):
        sys.modules.pop(name, None)


@pytest.fixture
def edit_source(tmp_path, monkeypatch):
    """Write the backbone's files, and return a function that edits one as between two commands."""
    (tmp_path / "custom_backbone.py").write_text(BACKBONE_SOURCE)
    (tmp_path / "custom_constants.py").write_text("SCALE = 0.01\n")
    (tmp_path / "bias.txt").write_text("0.5")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)

    def replace_text(name, old, new):
        text = (tmp_path / name).read_text()
        assert old in text
        (tmp_path / name).write_text(text.replace(old, new))
        unload_modules()

    yield replace_text
    unload_modules()


@pytest.mark.parametrize(
    ("name", "old", "new", "changes_digest"),
    [
        ("custom_backbone.py", '"relu"', '"tanh"', True),
        ("custom_constants.py", "0.01", "0.02", True),
        ("bias.txt", "0.5", "0.6", True),
        ("custom_backbone.py", "# Imported late.", "", False),
        ("custom_backbone.py", "A backbone.", "My backbone.", False),
    ],
)
def test_digest_changes_only_with_the_network(edit_source, name, old, new, changes_digest):
    before = compute_backbone_digest(BACKBONE_NAME, View("whole", 16, 16))
    edit_source(name, old, new)
    after = compute_backbone_digest(BACKBONE_NAME, View("whole", 16, 16))
    assert (after != before) == changes_digest


def test_edit_invalidates_finished_run_and_cached_network(cli, edit_source, tmp_path):
    for index in range(12):
        photo(tmp_path / f"data/{('fox', 'hare')[index % 2]}/{index}.jpg", seed=index)
    command = ("train", tmp_path / "data", *TINY, f"--set=backbone={BACKBONE_NAME}", "--out")
    cli(*command, tmp_path / "first")
    assert "already finished" in cli(*command, tmp_path / "first").stderr
    edit_source("custom_backbone.py", '"relu"', '"tanh"')
    assert "source digests: backbone was" in cli(*command, tmp_path / "first", fails=True).stderr
    cli(*command, tmp_path / "second")
    dense = load_network(tmp_path / "second/network.keras").layers[-1]
    assert dense.get_config()["activation"] == "tanh"


def test_training_refuses_undeclared_random_weights(cli, edit_source, synthetic, tmp_path):
    edit_source("custom_backbone.py", ', initial_weights="features"', "")
    options = (*TINY, f"--set=backbone={BACKBONE_NAME}", "--out", tmp_path / "run")
    assert 'initial_weights="random"' in cli("train", synthetic, *options, fails=True).stderr
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize(
    ("fields", "weights", "message"),
    [
        ({"checkpoint": "me/net", "initial_weights": "random"}, None, "but no port"),
        ({"initial_weights": "random"}, "a.safetensors", "--weights. has no effect"),
        ({"port": print, "initial_weights": "random"}, None, "initial_weights='random' has no"),
        ({"port": lambda model, tensors: None}, None, "port set no weights"),
    ],
)
def test_weights_that_would_not_load_are_refused(fields, weights, message):
    with pytest.raises(TraplineError, match=message):
        Backbone(tiny.BACKBONE.features, **fields).pretrained(16, 16, weights)


def test_weights_file_reaches_a_port_without_checkpoint(tmp_path):
    def copy_bias(model, tensors):
        model.weights[1].assign(tensors["bias"])

    save_file({"bias": np.full(12, 3, np.float32)}, path := tmp_path / "a.safetensors")
    model = Backbone(tiny.BACKBONE.features, port=copy_bias).pretrained(16, 16, str(path))
    assert model.get_weights()[1].tolist() == [3] * 12


def test_attribute_that_is_no_backbone_is_refused():
    with pytest.raises(TraplineError, match="must be a Backbone, not function"):
        find_backbone("tests.tiny:_features")
