"""The real InceptionV3, with its downloaded ImageNet weights, at a small input size."""

import json

import numpy as np
import pytest
from tests.helpers import read, run_main

from trapline.models.engines import KerasEngine, keras_file, load_network
from trapline_train.backbones import find_backbone
from trapline_train.checkpoints import weighted_layers
from trapline_train.storage.run_folder import read_history

IMAGE_SIZE = 96


@pytest.fixture(scope="module")
def pretrained_network():
    return find_backbone("inceptionv3").pretrained(IMAGE_SIZE, IMAGE_SIZE)


@pytest.fixture(scope="module")
def run_directory(cli, synthetic, tmp_path_factory):
    directory = tmp_path_factory.mktemp("inceptionv3") / "run"
    settings = [
        f"view.width={IMAGE_SIZE}",
        f"view.height={IMAGE_SIZE}",
        "view.min_crop=128",
        "finder=false",
        "training.batch_size=16",
        # The rate must fall, or the batch norm statistics lag the weights after so few steps.
        "training.schedule.from_epochs=[1, 3]",
        "training.schedule.rates=[0.002, 0.0002]",
    ]
    options = ["--recipe=inceptionv3", "--epochs=4", "--holdout-season=S3"]
    cli("train", synthetic, "--out", directory, *options, *(f"--set={pair}" for pair in settings))
    return directory


def test_pretrained_features_match_pytorch(pretrained_network):
    blocks = np.random.default_rng(0).integers(0, 256, (1, 6, 6, 3), np.uint8)
    (features,) = KerasEngine(pretrained_network)(blocks.repeat(16, 1).repeat(16, 2))[0]
    # The mean of each 256 features, from timm on the same weights.
    expected = [0.3980, 0.1688, 0.0683, 0.0555, 0.0262, 0.0018, 0.0005, 0.2088]
    assert features.reshape(8, 256).mean(axis=1) == pytest.approx(expected, abs=2e-4)


def test_training_updates_every_pretrained_convolution(run_directory, pretrained_network):
    def get_kernels(network):
        layers = (layer for layer in weighted_layers(network) if len(layer.weights[0].shape) == 4)
        return [layer.kernel.numpy().ravel() for layer in layers]

    trained_kernels = get_kernels(load_network(keras_file(run_directory, "network")))
    assert len(trained_kernels) == 94
    for trained, pretrained in zip(trained_kernels, get_kernels(pretrained_network), strict=True):
        assert not np.array_equal(trained, pretrained)
        assert np.corrcoef(trained, pretrained)[0, 1] > 0.9
    losses = [loss for _, loss in read_history(run_directory).training_loss]
    assert losses[-1] < losses[0]


def test_int8_zip_beats_the_priors_and_agrees_with_float32(cli, run_directory, held, tmp_path):
    predictions = {}
    for precision in ("float32", "int8"):
        archive, server_directory = tmp_path / f"{precision}.zip", tmp_path / precision
        cli("pack", run_directory, "--out", archive, "--precision", precision)
        result = run_main(archive, held / "data", server_directory)
        assert result.returncode == 0, result.stderr
        assert f"LiteRT on the CPU, {precision}" in result.stderr
        submission = server_directory / "submission.csv"
        predictions[precision] = read(submission).set_index("seq_id").idxmax(axis=1)
        options = ("--run", run_directory, "--json")
        metrics = json.loads(cli("score", submission, held / "test_labels.csv", *options).stdout)
        assert metrics["agg_log_loss"] < metrics["priors"]["agg_log_loss"]
    assert predictions["int8"].eq(predictions["float32"]).mean() >= 0.9
