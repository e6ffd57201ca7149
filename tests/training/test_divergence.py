"""An overflow in mixed precision costs one update, and weights that are not finite stop a run."""

import importlib.util
import json
import sys

import keras
import numpy as np
import pytest
from tests import tiny
from tests.helpers import TINY, finish, start
from tests.training import overflow
from tests.training.test_fine_tuning import weights

from trapline_schema.errors import TraplineError
from trapline_train.backbones import Backbone
from trapline_train.finetuning import learners
from trapline_train.storage.run_folder import read_history

WITH_BATCH_NORM = Backbone(
    lambda pixels: keras.layers.BatchNormalization()(tiny.BACKBONE.features(pixels)),
    initial_weights="random",
)
OPTIONS = [*TINY, f"--set=backbone={__name__}:WITH_BATCH_NORM", "--holdout-season=S3"]
SAVING_OFTEN = "--set=training.save_every_seconds=0"


class PowerCutError(Exception):
    pass


def before_each_update(monkeypatch, action):
    """`action` gets the learner, the batches and the number of updates so far."""
    update, count = learners.Learner.update, iter(range(10_000))

    def meddle(learner, batches, rate):
        action(learner, batches, next(count))
        return update(learner, batches, rate)

    monkeypatch.setattr(learners.Learner, "update", meddle)


def interrupt_at_five(learner, batches, number):
    if number == 5:
        raise PowerCutError


def test_an_overflow_on_the_second_device_skips_the_update():
    assert "was skipped" in finish(start(program=[sys.executable, "-m", overflow.__name__]))


def test_an_overflow_in_one_accumulated_batch_skips_the_update():
    overflow.check_that_an_overflow_is_skipped()


@pytest.mark.skipif(not importlib.util.find_spec("jax"), reason="JAX is not installed")
def test_an_overflow_is_skipped_on_jax():
    check = f"import {overflow.__name__} as o; o.check_that_an_overflow_is_skipped(); print('done')"
    assert "done" in finish(start(program=[sys.executable, "-c", check], KERAS_BACKEND="jax"))


def test_gradients_that_always_overflow_stop_training():
    learner = overflow.mixed_learner()
    with pytest.raises(TraplineError, match="mixed_precision=false"):
        for _ in range(20):
            learner.update(overflow.batches_for(learner, last_weight=1e9), 0.1)


@pytest.mark.parametrize(
    ("gpus", "options"),
    [
        (0, ["--recipe=efficientnet-b3", SAVING_OFTEN]),
        (1, ["--recipe=efficientnet-b1"]),
        (1, ["--recipe=inceptionv3", "--epochs=2"]),
    ],
    ids=["saved state", "season's checkpoint", "best epoch"],
)
def test_an_infinite_statistic_stops_training_and_is_never_saved(
    cli, synthetic, tmp_path, monkeypatch, gpus, options
):
    def spoil(learner, batches, number):
        variance = next(each for each in learner.model.weights if each.name == "moving_variance")
        if number == 1:
            variance.assign(np.full(variance.shape, np.inf))

    monkeypatch.setattr(learners, "keras_gpu_count", lambda: gpus)
    before_each_update(monkeypatch, spoil)
    result = cli("train", synthetic, "--out", tmp_path, *OPTIONS, *options, fails=True)
    assert "some weights are NaN or infinite" in result.stderr
    assert not list(tmp_path.rglob("*.keras"))
    for path in tmp_path.rglob("state.npz"):
        with np.load(path) as state:
            assert all(np.isfinite(state[name]).all() for name in state if name != "notes")


def test_a_run_resumes_with_its_loss_scale_and_skipped_updates(train, tmp_path, monkeypatch):
    def spoil_two_losses(learner, batches, number):
        if number in (1, 2):
            batches[-1].targets[:] = np.nan
        scales.append(float(learner.optimizer.dynamic_scale.numpy()))

    def run(name):
        return train(tmp_path / name, "efficientnet-b3", SAVING_OFTEN, "--set=training.dropout=0")

    scales = []
    monkeypatch.setattr(learners, "keras_gpu_count", lambda: 1)
    with monkeypatch.context() as patch:
        before_each_update(patch, spoil_two_losses)
        whole = run("whole")
    with monkeypatch.context() as patch, pytest.raises(PowerCutError):
        before_each_update(patch, spoil_two_losses)
        before_each_update(patch, interrupt_at_five)
        run("resumed")
    resumed_scales = []
    before_each_update(
        monkeypatch,
        lambda learner, *_: resumed_scales.append(float(learner.optimizer.dynamic_scale.numpy())),
    )
    np.testing.assert_allclose(weights(run("resumed")), weights(whole), atol=1e-6)
    assert resumed_scales[0] == scales[5] < scales[0]
    assert np.isfinite(read_history(whole).training_loss).all()


def test_a_state_without_a_loss_scale_resumes_unless_it_is_spoilt(train, tmp_path, monkeypatch):
    monkeypatch.setattr(learners, "keras_gpu_count", lambda: 1)
    with monkeypatch.context() as patch, pytest.raises(PowerCutError):
        before_each_update(patch, interrupt_at_five)
        train(tmp_path, "efficientnet-b3", SAVING_OFTEN)
    path = tmp_path / "unfinished/state.npz"
    with np.load(path) as stored:
        state = dict(stored)
    version, position, history = json.loads(state["notes"].item())
    del position["loss_scaling"], position["skipped_updates"]
    state["notes"] = json.dumps([version, position, history])

    np.savez(path, **state | {"arr_0": state["arr_0"] * np.nan})
    with pytest.raises(AssertionError, match="some weights are NaN"):
        train(tmp_path, "efficientnet-b3", SAVING_OFTEN)
    np.savez(path, **state)
    assert np.isfinite(weights(train(tmp_path, "efficientnet-b3", SAVING_OFTEN))).all()
