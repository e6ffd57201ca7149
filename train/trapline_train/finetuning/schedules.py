"""The learning rate of each optimizer update."""

import math
from bisect import bisect_right
from collections.abc import Callable

from trapline.system.console import log
from trapline_train.recipes.recipe import Training

_MAX_WARMUP_SHARE = 0.25


def learning_rates(training: Training, updates_per_epoch: int) -> Callable[[int], float]:
    """The rate for each update, from 0. Keras' own schedules would count batches, not updates."""
    schedule = training.schedule
    if schedule.kind == "steps":
        return lambda update: schedule.rates[
            bisect_right(schedule.from_epochs, update // updates_per_epoch + 1) - 1
        ]
    total = updates_per_epoch * training.epochs
    warmup = math.ceil(schedule.warmup_batches / training.accumulation)
    if warmup > (longest := math.ceil(_MAX_WARMUP_SHARE * total)):
        warmup = longest
        log.info(
            "Training has only %d batches, so the warm-up shrinks from %d to %d.",
            total * training.accumulation,
            schedule.warmup_batches,
            warmup * training.accumulation,
        )

    def rate(update: int) -> float:
        if update < warmup:
            return schedule.peak * (update + 1) / warmup
        fallen = (1 - math.cos(math.pi * (update + 1 - warmup) / (total - warmup))) / 2
        return schedule.peak + (schedule.final - schedule.peak) * fallen

    return rate
