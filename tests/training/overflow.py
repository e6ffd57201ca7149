"""Check that an update is skipped whole when only its last batch overflows in float16.

As a program it does so on two logical devices or, given TF_CONFIG, as one of two workers.
"""

import os
from unittest import mock

import keras
import numpy as np
import tensorflow as tf

from trapline_train.finetuning import learners
from trapline_train.finetuning.batches import Batch
from trapline_train.finetuning.network import build_classifier
from trapline_train.recipes.recipe import Training

TRAINING = Training(batch_size=2, accumulation=2, optimizer="adam")
PRIORS = np.array([0.5, 0.5])


def build():
    keras.utils.set_random_seed(0)
    pixels = keras.Input((4, 4, 3), dtype="uint8")
    scaled = keras.layers.Flatten()(keras.layers.Rescaling(1 / 2550)(pixels))
    return build_classifier(keras.Model(pixels, keras.layers.Dense(4)(scaled)), 0, PRIORS, False)


def mixed_learner(strategy=None):
    with mock.patch.object(learners, "keras_gpu_count", lambda: 1):
        if strategy:
            return learners.DistributedLearner(build, TRAINING, False, strategy)
        return learners.Learner(build, TRAINING, False)


def batches_for(learner, last_weight=1.0):
    pixels = np.random.default_rng(0).integers(0, 256, (2, 2, 4, 4, 3), np.uint8)
    batches = [
        Batch(images, np.eye(2, dtype=np.float32), np.full(2, weight, np.float32))
        for images, weight in zip(pixels, (1.0, last_weight), strict=True)
    ]
    return [batch for at, batch in enumerate(batches) if at % learner.replicas in learner.own]


def check_that_an_overflow_is_skipped(strategy=None):
    troubled, calm = mixed_learner(strategy), mixed_learner(strategy)
    start = calm.model.get_weights()
    troubled.update(batches_for(troubled, last_weight=1e6), 0.1)
    assert troubled.optimizer.dynamic_scale.numpy() == troubled.optimizer.initial_scale / 2
    for _ in range(2):
        troubled.update(batches_for(troubled), 0.1)
        calm.update(batches_for(calm), 0.1)
    assert not np.allclose(calm.model.get_weights()[0], start[0])
    for found, expected in zip(troubled.state(), calm.state(), strict=True):
        np.testing.assert_allclose(found, expected, atol=1e-4)


if __name__ == "__main__":
    if "TF_CONFIG" in os.environ:
        check_that_an_overflow_is_skipped(tf.distribute.MultiWorkerMirroredStrategy())
    else:
        from tests.training.two_devices import split_the_cpu

        check_that_an_overflow_is_skipped(tf.distribute.MirroredStrategy(split_the_cpu()))
    print("The update was skipped.")
