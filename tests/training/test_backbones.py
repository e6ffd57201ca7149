"""That the ports match PyTorch is checked by `make check-ports`."""

import re

import keras
import numpy as np
import pytest
from safetensors.numpy import save_file
from tests import tiny

from trapline.models.engines import KerasEngine, keras_file, open_engine
from trapline_schema.errors import TraplineError
from trapline_train.backbones import Backbone, built_in_backbones, find_backbone
from trapline_train.checkpoints import weighted_layers
from trapline_train.names.captions import describe_labels
from trapline_train.recipes.recipe import NameSettings
from trapline_train.storage.conversion import add_litert_form
from trapline_train.storage.stored_models import save_network

PARTS = {"kernel": "weight", "gamma": "weight", "beta": "bias", "bias": "bias"}
PARTS |= {"moving_mean": "running_mean", "moving_variance": "running_var"}


@pytest.mark.parametrize("name", ["seresnext50", "bit"])
def test_a_local_checkpoint_loads_and_survives_saving_and_export(name, tmp_path):
    keras.utils.set_random_seed(0)
    source = find_backbone(name).build(32, 32)
    tensors = {
        f"{layer.name}.{PARTS[weight.name]}": np.ascontiguousarray(
            weight.numpy().transpose(3, 2, 0, 1) if weight.ndim == 4 else weight.numpy()
        )
        for layer in weighted_layers(source)
        for weight in layer.weights
    }
    save_file(tensors, tmp_path / "model.safetensors")
    save_network(
        find_backbone(name).pretrained(32, 32, str(tmp_path / "model.safetensors")),
        keras_file(tmp_path, "n"),
    )
    add_litert_form(tmp_path, "n", "float32")
    pixels = np.random.default_rng(0).integers(0, 256, (2, 32, 32, 3), np.uint8)
    np.testing.assert_allclose(
        open_engine(tmp_path, "n")(pixels)[0], KerasEngine(source)(pixels)[0], atol=2e-4
    )


def test_another_networks_checkpoint_is_refused(tmp_path):
    save_file({"other": np.zeros(1)}, tmp_path / "model.safetensors")
    with pytest.raises(TraplineError, match="is not a checkpoint like"):
        find_backbone("dinov2-small").pretrained(28, 28, str(tmp_path / "model.safetensors"))


def test_a_checkpoint_that_is_not_finite_is_refused():
    def port(model, _):
        model.set_weights([each * np.nan for each in model.get_weights()])

    with pytest.raises(TraplineError, match="NaN or infinite"):
        Backbone(tiny.BACKBONE.features, port=port).pretrained(32, 32)


def test_every_built_in_checkpoint_but_bits_is_pinned(monkeypatch):
    asked = []
    monkeypatch.setattr("huggingface_hub.hf_hub_download", lambda *_, **more: asked.append(more))
    for name in built_in_backbones().keys() - {"bit"}:
        with pytest.raises(TraplineError, match="--weights FILE"):
            find_backbone(name).fetch(None)
    assert asked and all(re.fullmatch("[0-9a-f]{40}", each.get("revision", "")) for each in asked)


def test_dinov2_gives_what_its_pytorch_source_does():
    pixels = np.random.default_rng(0).integers(0, 256, (1, 42, 56, 3), np.uint8)
    (features,) = KerasEngine(find_backbone("dinov2-small").pretrained(42, 56))(pixels)[0]
    # Every 96th of the class token and the mean patch, from transformers on the same weights.
    expected = [1.1522, 0.7403, -3.0849, -3.0499, 0.0, 1.0714, -0.7565, -0.9495]
    assert features[::96] == pytest.approx(expected, abs=2e-3)


def test_siglips_two_halves_give_what_their_pytorch_source_does():
    pixels = np.random.default_rng(0).integers(0, 256, (1, 48, 48, 3), np.uint8)
    (features,) = KerasEngine(find_backbone("siglip").pretrained(48, 48))(pixels)[0]
    empty, hyena = describe_labels(["empty", "hyenaspotted"], NameSettings())
    # Every 128th value, from transformers on the same weights.
    assert features[::128] == pytest.approx(
        [0.1660, 0.1234, -1.1070, -0.6881, -0.0984, -0.3284], abs=2e-3
    )
    assert (
        hyena[::128]
        == pytest.approx([-0.0449, -0.0417, -0.0209, -0.0365, 0.0442, -0.0588], abs=2e-4)
        and not empty.any()
    )
