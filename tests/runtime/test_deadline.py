"""Time is simulated: each image that the network sees costs a second."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from tests.helpers import frames_of, photo

from trapline.models.model import Model
from trapline.prediction import deadline as deadline
from trapline.prediction import observer, passes
from trapline.prediction.deadline import Deadline
from trapline.prediction.pipeline import predict_frames
from trapline_harness.smoke.projection import Measurement, project_run_time
from trapline_schema.manifest import Manifest, Member, View

SEQUENCES, FRAMES, PASSES = 100, 3, 2
ALL_WORK = SEQUENCES * FRAMES * PASSES


@pytest.fixture
def run(tmp_path, monkeypatch):
    class Engine:
        name, batch_size, shapes, seconds = "test", 1, [(2,)], 0

        def __call__(self, images):
            Engine.seconds += len(images)
            return [images[:, 0, 0, :2].astype(np.float32) / 256]

    monkeypatch.setattr(passes, "open_engine", lambda *_: Engine())
    monkeypatch.setattr(observer, "cpu_count", lambda: 1)
    monkeypatch.setattr(deadline, "time", SimpleNamespace(monotonic=lambda: Engine.seconds))
    paths = [photo(tmp_path / f"{at}.jpg", seed=at) for at in range(FRAMES)] * SEQUENCES
    frames = frames_of([f"{at // FRAMES:03}" for at in range(len(paths))], paths=paths)
    member = Member("n", View("whole", 8, 8), mirror_weight=0.5)
    model = Model(tmp_path, Manifest(("empty", "fox"), (0.5, 0.5), True, (member,)))

    def with_limit(limit=None, runner=None):
        Engine.seconds = 0
        runner = [runner or Deadline(limit, 0)] if limit or runner else []
        return predict_frames(model, frames, *runner), Engine.seconds

    return with_limit


def test_with_time_enough_nothing_changes(run, caplog):
    assert run(ALL_WORK * 1.2)[0].sequences.equals(run(None)[0].sequences)
    assert "Shed" not in caplog.text


def test_passes_go_before_frames(run, caplog):
    _, seconds = run(ALL_WORK * 0.7)
    assert ALL_WORK * 0.6 < seconds < ALL_WORK * 0.7
    assert "1 of 2 passes" in caplog.text and "frames" not in caplog.text


def test_with_a_third_of_the_time_every_sequence_is_still_predicted(run, caplog):
    predictions, seconds = run(ALL_WORK / 3)
    assert seconds < ALL_WORK / 3 and predictions.judged.all()
    assert "on at most" in caplog.text


def test_the_minimum_budget_is_timed_only_for_a_test_set_near_the_limit(run):
    _, seconds = run(runner=(runner := Deadline(3600, 0)))
    assert runner.list_backends() == ("test",) and runner.count_degraded_sequences() == {}
    timing = runner.measure_timing(full_size=300)
    assert (timing.image_count, timing.prediction_seconds) == (SEQUENCES * FRAMES, seconds)
    assert (timing.seconds_per_image, timing.min_seconds_per_image) == (PASSES, None)
    assert timing.benchmark_seconds == 0
    assert runner.measure_timing(full_size=3000).min_seconds_per_image == pytest.approx(1 / FRAMES)


@pytest.mark.parametrize("limit", [700, 300, 200, 170, 150, 120, 100])
def test_the_projection_agrees_with_a_real_run_under_that_limit(run, limit):
    _, seconds = run(runner=(unlimited := Deadline(3600, 0)))
    timing = unlimited.measure_timing(full_size=10**6)
    timing = replace(timing, time_limit_seconds=limit, usable_seconds=0.98 * limit - 3)
    measurement = Measurement(seconds, timing.image_count, timing)
    projection = project_run_time(measurement, timing.image_count, limit)
    predictions, seconds = run(runner=(limited := Deadline(limit, 0)))
    assert seconds <= limit
    assert bool(projection.failure) == (predictions.judged.mean() < 0.95)
    is_degraded = bool(limited.count_degraded_sequences())
    assert is_degraded == bool(projection.will_degrade or projection.failure)


def test_a_hopeless_limit_is_kept_and_owned_up_to(run, caplog):
    predictions, seconds = run(100)
    assert seconds <= 100 and not predictions.judged.all()
    assert "time ran out" in caplog.text
