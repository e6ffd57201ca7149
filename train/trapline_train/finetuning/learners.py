"""Taking one optimizer update: on one device with any backend, or on many with TensorFlow."""

import importlib
import math
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from typing import Any

import keras
import numpy as np
from numpy.typing import NDArray

from trapline.models.frameworks import keras_gpu_count
from trapline_train.finetuning.batches import Batch
from trapline_train.finetuning.network import build_optimizer, computing_in, loss_function
from trapline_train.finite import all_finite, diverged
from trapline_train.recipes.recipe import Training


class Learner:
    """Updates a model on one device, with Keras accumulating the gradients.

    In mixed precision the loss is scaled up, so that small gradients survive in float16. An update
    in which any gradient overflows is skipped whole, and the scale is lowered.
    """

    replicas, own, is_chief = 1, range(1), True

    def __init__(self, build: Callable[[], Any], training: Training, multi_label: bool) -> None:
        self._set_up(build, training, training.accumulation, nullcontext())
        self.model.compile(self.optimizer, loss_function(multi_label), auto_scale_loss=False)

    def _set_up(self, build: Callable[[], Any], training: Training, calls: int, scope: Any) -> None:
        self.mixed = uses_mixed_precision(training)
        self._calls_per_update = calls
        with scope, computing_in("mixed_float16" if self.mixed else "float32"):
            self.model = build()
            self.optimizer = build_optimizer(training, calls, self.mixed)
            self.optimizer.build(self.model.trainable_variables)
        self._inner = self.optimizer.inner_optimizer if self.mixed else self.optimizer
        self._calls = next(each for each in self._inner.variables if each.name == "iteration")

    @property
    def applied_updates(self) -> int:
        """How many updates were not skipped."""
        return int(self._calls.numpy()) // self._calls_per_update

    def update(self, batches: Sequence[Batch], rate: float) -> tuple[float, int]:
        """Learn from the batches. Returns the summed loss, and the number of usable frames."""
        self.optimizer.learning_rate = rate
        loss, used = self._learn_from(batches)
        if self.mixed and self.optimizer.dynamic_scale.numpy() < 1:
            raise diverged("the gradients overflow even when they are not scaled up", self.mixed)
        if not self.mixed and not math.isfinite(loss):
            raise diverged(f"the loss is {loss}", self.mixed)
        return loss, used

    def _learn_from(self, batches: Sequence[Batch]) -> tuple[float, int]:
        total = 0.0
        for batch in batches:
            total += float(self.model.train_on_batch(*batch)) * len(batch.weights)
            self.model.reset_metrics()
        # Keras skips only the batch that overflowed, and would carry the rest into the next update.
        if int(self._calls.numpy()) % self._calls_per_update:
            self._calls.assign(self.applied_updates * self._calls_per_update)
            for accumulator in filter(_is_accumulator, self._inner.variables):
                accumulator.assign(keras.ops.zeros(accumulator.shape))
        return total, sum(int(batch.weights.sum()) for batch in batches)

    def _state_variables(self) -> list[Any]:
        """All that resuming needs. Accumulators are zero between updates, and are left out."""
        slots = [variable for variable in self._inner.variables if not _is_accumulator(variable)]
        metrics = {id(variable) for variable in self.model.metrics_variables}
        return [v for v in (*self.model.variables, *slots) if id(v) not in metrics]

    def state(self) -> list[NDArray[Any]]:
        return [np.asarray(variable.numpy()) for variable in self._state_variables()]

    def require_finite(self) -> None:
        """The loss can look sound when a weight, or a batch norm's running statistic, is not."""
        if not all_finite(self.state()):
            raise diverged("some weights are NaN or infinite", self.mixed)

    def loss_scaling(self) -> tuple[float, int] | None:
        """The scale, and the number of steps since it changed."""
        if not self.mixed:
            return None
        return float(self.optimizer.dynamic_scale.numpy()), int(self.optimizer.step_counter.numpy())

    def restore(
        self,
        state: Sequence[NDArray[Any]],
        applied_updates: int,
        loss_scaling: tuple[float, int] | None,
    ) -> None:
        for variable, value in zip(self._state_variables(), state, strict=True):
            variable.assign(value)
        self._calls.assign(applied_updates * self._calls_per_update)
        if self.mixed and loss_scaling:
            scale, steps = loss_scaling
            self.optimizer.dynamic_scale.assign(scale)
            self.optimizer.step_counter.assign(steps)


class DistributedLearner(Learner):
    """Updates a model on many devices, by `strategy.run`: `model.fit` fails across machines."""

    def __init__(
        self, build: Callable[[], Any], training: Training, multi_label: bool, strategy: Any
    ) -> None:
        self._tf = importlib.import_module("tensorflow")
        self._set_up(build, training, 1, strategy.scope())
        self._strategy, self._loss = strategy, loss_function(multi_label)
        self._frames_per_update = training.batch_size * training.accumulation
        devices = len(strategy.extended.worker_devices)
        worker = getattr(strategy.cluster_resolver, "task_id", None) or 0
        self.replicas = strategy.num_replicas_in_sync
        self.own, self.is_chief = range(worker * devices, (worker + 1) * devices), worker == 0
        self._run = self._tf.function(
            lambda rounds: strategy.reduce("sum", strategy.run(self._step, (rounds,)), None),
            autograph=False,
        )

    def _learn_from(self, batches: Sequence[Batch]) -> tuple[float, int]:
        def rounds(context: Any) -> Any:
            own = batches[context.replica_id_in_sync_group % len(self.own) :: len(self.own)]
            return self._tf.nest.map_structure(self._tf.constant, list(map(tuple, own)))

        loss, used = self._run(self._strategy.experimental_distribute_values_from_function(rounds))
        return float(loss), int(used)

    def _step(self, rounds: Sequence[Any]) -> Any:
        tf, variables = self._tf, self.model.trainable_variables
        total, summed = tf.zeros(2), [tf.zeros_like(variable) for variable in variables]
        for pixels, targets, weights in rounds:
            # One round at a time, or accumulation would save no memory.
            with tf.control_dependencies(summed), tf.GradientTape() as tape:
                logits = self.model(tf.identity(pixels), training=True)
                loss = tf.reduce_sum(weights * self._loss(targets, logits))
                scaled = self.optimizer.scale_loss(loss / self._frames_per_update)
            gradients = tape.gradient(scaled, variables, unconnected_gradients="zero")
            total += tf.stack([loss, tf.reduce_sum(weights)])
            summed = list(map(tf.add, summed, gradients))
        if self.mixed:
            summed = self._share_overflow(summed)
        self.optimizer.apply(summed, variables)  # This sums across the replicas.
        return total

    def _share_overflow(self, gradients: list[Any]) -> list[Any]:
        """Make every replica's gradients NaN if any replica's overflowed.

        Keras decides whether to skip an update from one replica's gradients, before it sums them.
        """
        tf = self._tf
        overflowed = tf.cast(tf.logical_not(self.optimizer.check_finite(gradients)), tf.float32)
        anywhere = tf.distribute.get_replica_context().all_reduce("sum", overflowed) > 0
        return [tf.where(anywhere, math.nan, gradient) for gradient in gradients]


def _is_accumulator(variable: keras.Variable) -> bool:
    return "gradient_accumulator" in variable.name


def uses_mixed_precision(training: Training) -> bool:
    return training.mixed_precision and keras_gpu_count() > 0


def local_strategy() -> Any:
    """TensorFlow's way to use all of this machine's GPUs, or None if there are not several."""
    if keras.backend.backend() == "tensorflow" and keras_gpu_count() > 1:
        return importlib.import_module("tensorflow").distribute.MirroredStrategy()
    return None
