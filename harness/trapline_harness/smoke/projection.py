"""Projecting a zip's run time from the test data to the full test set."""

from dataclasses import dataclass
from pathlib import Path

from trapline.data.image_index import find_image_directories
from trapline.imaging.photos import load_photo
from trapline.io.image_files import PHOTO_SUFFIXES
from trapline.prediction.deadline import estimate_measuring_seconds
from trapline.prediction.status import Timing
from trapline.system.progress import format_duration
from trapline_harness.smoke.verdict import MOST_UNPREDICTED

_SERENGETI_PIXEL_COUNT = 3.1e6
_SIZE_SAMPLE_COUNT = 25


@dataclass(frozen=True)
class Projection:
    """`failure` is the cause if the zip would not finish in time with enough predictions."""

    lines: list[str]
    failure: str | None = None
    will_degrade: bool = False


@dataclass(frozen=True)
class Measurement:
    """One run on the test data. `timing` is None unless the zip wrote a status file."""

    seconds: float
    image_count: int
    timing: Timing | None = None
    unpredicted_fraction: float = 0.0

    @property
    def startup_seconds(self) -> float:
        return max(0.0, self.seconds - self.timing.prediction_seconds) if self.timing else 0.0

    @property
    def seconds_per_image(self) -> float:
        return self.timing.seconds_per_image if self.timing else self.seconds / self.image_count


def list_test_images(data: Path) -> list[Path]:
    """The images under `data`, without those of a training directory beside the test directory."""
    directories = find_image_directories(data, "test") or [data]
    paths = (path for directory in directories for path in directory.rglob("[!.]*"))
    return sorted(path for path in paths if path.suffix.lower() in PHOTO_SUFFIXES)


def describe_sample(measurement: Measurement, images: list[Path]) -> list[str]:
    sample = images[:: max(1, len(images) // _SIZE_SAMPLE_COUNT)]
    sizes = sorted((load_photo(path, lambda _: 0.01).size for path in sample), key=sum)
    width, height = sizes[len(sizes) // 2] if sizes else (0, 0)
    lines = [
        f"Measured on {measurement.image_count:,} photos"
        + (f" of typically {width}x{height}" if width else "")
        + f": {1 / measurement.seconds_per_image:,.1f} per second"
        + ("." if measurement.timing else ", start-up included.")
    ]
    if 0 < width * height < _SERENGETI_PIXEL_COUNT / 2:
        lines.append("These photos are small. Full-size ones take longer to decode.")
    return lines


def project_run_time(
    measurement: Measurement, full_size: int | None, time_limit: float
) -> Projection:
    """Project to `full_size` images. None means that the test data is the whole test set."""
    timing, limit = measurement.timing, format_duration(time_limit)
    if full_size is None:
        available = min(time_limit, timing.time_limit_seconds) if timing else time_limit
        capacity = max(0, available - measurement.startup_seconds) / measurement.seconds_per_image
        line = (
            "No larger test set was checked (--full-size data). On this machine, about "
            f"{float(f'{capacity:.2g}'):,.0f} photos would fit in {format_duration(available)}."
        )
        return Projection([line])
    seconds = measurement.startup_seconds + measurement.seconds_per_image * full_size
    summary = f"Projected for {full_size:,} photos on this machine: {format_duration(seconds)}"
    if seconds > time_limit and not (timing and timing.time_limit_seconds <= time_limit):
        advice = (
            f"The zip was packed for {format_duration(timing.time_limit_seconds)}, so it would not "
            "degrade in time. Pack it with the server's --time-limit."
            if timing
            else "The zip does not report its start-up time, so that was multiplied too; more "
            "test data gives a closer estimate. If the test set is smaller, pass --full-size."
        )
        return Projection([], f"Too slow: {summary}, past the limit of {limit}. {advice}")
    if timing and seconds > timing.usable_seconds:
        return _project_degradation(measurement, timing, full_size, summary)
    return Projection([f"{summary}, within the limit of {limit}."])


def _project_degradation(
    measurement: Measurement, timing: Timing, full_size: int, summary: str
) -> Projection:
    """The zip keeps its own limit: first by degrading, and then by writing priors."""
    rate = min(timing.min_seconds_per_image or timing.seconds_per_image, timing.seconds_per_image)
    startup, limit = measurement.startup_seconds, format_duration(timing.time_limit_seconds)
    startup += estimate_measuring_seconds(timing) * (1 - rate / timing.seconds_per_image)
    minimum = format_duration(startup + rate * full_size)
    reached_fraction = max(0, timing.usable_seconds - startup) / (rate * full_size)
    summary += f" with every pass and frame, and {minimum} with one pass on one frame per sequence."
    if reached_fraction >= 1:
        outcome = f"The zip was packed for {limit}, and will drop passes or frames to meet that."
        return Projection([f"{summary} {outcome} Expect a worse score."], will_degrade=True)
    priors_fraction = 1 - reached_fraction * (1 - measurement.unpredicted_fraction)
    summary += (
        f" To meet the limit of {limit} that it was packed for, the zip would leave about "
        f"{priors_fraction:.1%} of the rows with only the priors"
    )
    if priors_fraction <= MOST_UNPREDICTED:
        return Projection([f"{summary}. Expect a worse score."], will_degrade=True)
    return Projection(
        [],
        f"Too slow: {summary}, past the limit of {MOST_UNPREDICTED:.0%}. Pack a faster recipe, "
        "test on hardware like the server's, or pass the real --full-size and --time-limit.",
    )
