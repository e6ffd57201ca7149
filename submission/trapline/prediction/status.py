"""The status file, through which a zip reports its run to `trapline smoke`.

It is written only where the environment variable `PATH_VARIABLE` names a path, so a scoring server
gets no extra file.
"""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path

from trapline.io.files import parse_versioned, write_json
from trapline.system.console import log
from trapline_schema.settings import parse_settings, require_positive

FORMAT_VERSION = 1
PATH_VARIABLE, FULL_SIZE_VARIABLE = "TRAPLINE_STATUS_FILE", "TRAPLINE_FULL_SIZE"


@dataclass(frozen=True)
class Timing:
    """Wall-clock measurements of one run.

    `usable_seconds` is `time_limit_seconds` less the reserve for writing the CSV. The two rates
    exclude start-up and warm-up: `seconds_per_image` is with every pass and frame, and
    `min_seconds_per_image` is fully degraded, or None if that was not measured. Measuring it took
    `benchmark_seconds`, which a run on a server does not spend. A task is the unit of work of
    one thread.
    """

    time_limit_seconds: float
    usable_seconds: float
    image_count: int
    prediction_seconds: float
    seconds_per_image: float
    seconds_per_task: float
    min_seconds_per_image: float | None = None
    benchmark_seconds: float = 0.0

    def __post_init__(self) -> None:
        require_positive(self, "image_count", "seconds_per_image")


@dataclass(frozen=True)
class Status:
    """`degraded_sequence_counts` is keyed by a description of the work that the sequences got."""

    unpredicted_row_count: int
    backends: tuple[str, ...]
    warnings: tuple[str, ...]
    degraded_sequence_counts: dict[str, int]
    timing: Timing
    format_version: int = FORMAT_VERSION


def write_status(path: Path, status: Status) -> None:
    write_json(path, asdict(status))


def read_status(path: Path) -> Status:
    source = "The zip's status file"
    stored = parse_versioned(path.read_bytes(), source, FORMAT_VERSION)
    return parse_settings(Status, stored, source)


@contextmanager
def collect_warnings() -> Iterator[list[str]]:
    """Yield a list that receives the message of each warning that trapline logs."""
    messages: list[str] = []

    class Collector(logging.Handler):
        def emit(self, record: logging.LogRecord) -> None:
            messages.append(record.getMessage())

    handler = Collector(logging.WARNING)
    log.addHandler(handler)
    try:
        yield messages
    finally:
        log.removeHandler(handler)
