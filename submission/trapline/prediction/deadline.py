"""Finishing within the scoring server's time limit, by shedding the least valuable work first."""

import random
import statistics
import threading
import time
from collections import Counter, defaultdict, deque
from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd

from trapline.data.frames import sequence_edges
from trapline.prediction.pipeline import Effort, Predictor
from trapline.prediction.status import Timing
from trapline.prediction.work import Arrays, Work, task_rows
from trapline.system.console import log
from trapline.system.threads import in_threads
from trapline_schema.errors import TraplineError

_FRAME_LIMITS = (8, 5, 3, 2, 1)
_CAUTION = 1.05
# Kept for starting the container, and for writing the CSV.
_RESERVE_SECONDS, _RESERVE_SHARE = 3.0, 0.02
_NOTHING, _MOST_UNSEEN = Effort(1, 0), 0.5
_MEASURED_TASKS_PER_THREAD = 4
_MEASURING_FRACTION = 0.1
_BENCHMARK_TASKS_PER_THREAD = 8
_MAX_BENCHMARK_SECONDS = 60.0


class _TaskTiming(NamedTuple):
    image_count: int
    seconds: float


class Deadline:
    """A runner that keeps a time limit, counted from `started` by `time.monotonic`."""

    def __init__(self, limit_seconds: float, started: float) -> None:
        self._limit, self._started = limit_seconds, started
        self._due = started + limit_seconds * (1 - _RESERVE_SHARE) - _RESERVE_SECONDS
        self._lock = threading.Lock()
        self._paces: dict[Effort, deque[float]] = defaultdict(lambda: deque(maxlen=50))
        self._sequences: Counter[Effort] = Counter()
        self._finished = 0
        self._task_timings: dict[Effort, list[_TaskTiming]] = defaultdict(list)

    def __call__(self, work: Work, frames: pd.DataFrame) -> Iterator[Arrays]:
        predictor = work.start(work.folder)
        assert isinstance(predictor, Predictor)
        began, self._threads = time.monotonic(), predictor.threads
        # Nothing is shed until the pace is known, or a tenth of the time has gone.
        self._measuring_until = began + _MEASURING_FRACTION * (self._due - began)
        longest = np.diff(sequence_edges(frames)).max()
        efforts = [Effort(count) for count in range(len(predictor.passes), 0, -1)]
        efforts += [Effort(1, limit) for limit in _FRAME_LIMITS if limit < longest]
        self._left = _units(frames, efforts)
        self._predictor, self._frames = predictor, frames
        tasks = (frames.iloc[rows] for rows in task_rows(frames, predictor.task_size))
        yield from in_threads(partial(self._run, predictor), tasks, predictor.threads)
        if self._sequences[_NOTHING] > self._sequences.total() * _MOST_UNSEEN:
            raise TraplineError(
                f"The time limit of {self._limit:g} s ran out with most sequences unseen. "
                "Pack a faster recipe, or a longer --time-limit."
            )
        self._prediction_seconds = time.monotonic() - began
        log.info("Predicted %d photos in %.1f s.", len(frames), self._prediction_seconds)
        for budget, count in self.count_degraded_sequences().items():
            log.warning(
                "Shed work for the %g s limit: %d sequences got %s.", self._limit, count, budget
            )

    def list_backends(self) -> tuple[str, ...]:
        return tuple(sorted({each.engine.name for each in self._predictor.passes}))

    def count_degraded_sequences(self) -> dict[str, int]:
        """Map a description of each reduced budget to the number of sequences that got it."""
        full, *reduced = self._left
        counts = {}
        for effort in reduced:
            frame_limit = f" on at most {effort.frames} frames" if effort.frames else ""
            description = f"{effort.passes} of {full.passes} passes{frame_limit}"
            counts[description] = self._sequences[effort]
        counts["only the priors, as time ran out"] = self._sequences[_NOTHING]
        return {description: count for description, count in counts.items() if count}

    def measure_timing(self, full_size: int) -> Timing:
        """Return the finished run's timing.

        If `full_size` images would come near the limit, this also times the minimum budget. That
        cannot be calculated: decoding and detection cost much the same with fewer frames.
        """
        efforts, usable_seconds = list(self._left), self._due - self._started
        # If start-up used nearly all of the limit, no task got the full budget.
        full_timings = next(filter(None, (self._task_timings[effort] for effort in efforts)))
        seconds_per_image = self._compute_seconds_per_image(full_timings, self._threads)
        began, min_timings = time.monotonic(), self._task_timings[efforts[-1]]
        if len(efforts) == 1:
            min_timings = []
        elif seconds_per_image * full_size > usable_seconds / 2:
            min_timings = [*min_timings, *self._run_benchmark(efforts[-1])]
        return Timing(
            self._limit,
            usable_seconds,
            len(self._frames),
            self._prediction_seconds,
            seconds_per_image,
            statistics.fmean(timing.seconds for timing in full_timings),
            self._compute_seconds_per_image(min_timings) if min_timings else None,
            time.monotonic() - began,
        )

    def _run_benchmark(self, effort: Effort) -> Iterator[_TaskTiming]:
        """Time a random sample of the tasks again at `effort`, and discard their results."""
        stop = min(self._due, time.monotonic() + _MAX_BENCHMARK_SECONDS)
        row_slices = list(task_rows(self._frames, self._predictor.task_size))
        task_count = min(len(row_slices), _BENCHMARK_TASKS_PER_THREAD * self._threads)
        sample = random.Random(0).sample(row_slices, task_count)

        def time_task(rows: slice) -> _TaskTiming | None:
            if (began := time.monotonic()) > stop:
                return None
            self._predictor(self._frames.iloc[rows], effort)
            return _TaskTiming(rows.stop - rows.start, time.monotonic() - began)

        return filter(None, in_threads(time_task, sample, self._threads))

    def _compute_seconds_per_image(
        self, timings: list[_TaskTiming], warm_up_count: int = 0
    ) -> float:
        """The first `warm_up_count` timings are left out if twice as many remain."""
        concurrency = min(self._threads, len(timings))
        timings = timings[warm_up_count:] if len(timings) >= 3 * warm_up_count else timings
        image_counts, seconds = zip(*timings, strict=True)
        return float(sum(seconds) / sum(image_counts) / concurrency)

    def _run(self, predictor: Predictor, task: pd.DataFrame) -> Arrays:
        units = _units(task, list(self._left))
        with self._lock:
            effort = self._choose()
            self._left = {each: left - units[each] for each, left in self._left.items()}
            self._sequences[effort] += task["sequence"].nunique()
        began = time.monotonic()
        arrays = predictor(task, effort)
        seconds = time.monotonic() - began
        with self._lock:
            self._finished += 1
            self._task_timings[effort].append(_TaskTiming(len(task), seconds))
            # Each thread's first task includes the engine's warm-up.
            if self._finished > self._threads and effort in units:
                self._paces[effort].append(seconds / units[effort])
        return arrays

    def _choose(self) -> Effort:
        """The richest effort at which all that is left would be done in time."""
        now = time.monotonic()
        if now > self._due:
            return _NOTHING
        if (
            self._finished < _MEASURED_TASKS_PER_THREAD * self._threads
            and now < self._measuring_until
        ):
            return next(iter(self._left))
        pace = 0.0
        for effort, units in self._left.items():
            # An effort not yet tried is taken to go at the pace of the one before it.
            pace = statistics.median(self._paces[effort] or [pace])
            if now + _CAUTION * pace * units / self._threads < self._due:
                break
        return effort


def estimate_measuring_seconds(timing: Timing) -> float:
    """Return how long a run keeps the full budget to measure its pace, before it can degrade."""
    task = timing.seconds_per_task
    # The first task is warm-up, and the one that is running when the period ends is finished.
    period = max(_MEASURING_FRACTION * timing.usable_seconds, task) + task
    return min(_MEASURED_TASKS_PER_THREAD * task, period)


def _units(frames: pd.DataFrame, efforts: list[Effort]) -> dict[Effort, int]:
    lengths = np.diff(sequence_edges(frames))
    return {
        each: each.passes * int(lengths.clip(max=each.frames or len(frames)).sum())
        for each in efforts
    }
